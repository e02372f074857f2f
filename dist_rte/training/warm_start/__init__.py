"""Warm starts: begin a run from the parameters and settings of an old one, as `--init-from` does."""
