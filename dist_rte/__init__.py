"""Knowledge-graph embeddings in curved space."""
