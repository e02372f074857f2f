"""The embedding store: each worker's rows, and their exchange between workers."""
