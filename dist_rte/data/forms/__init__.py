"""One file form a module. Each has a `read(piece)` that yields tables in the shape that `rows` defines."""
