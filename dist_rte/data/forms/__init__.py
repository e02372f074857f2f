"""The forms that triples come in. Each has a `read` that yields tables in the shape that `rows` defines."""
