"""The parameter server: each worker owns a range of the entity rows, and serves them to the others."""
