"""Runs to look at: a page for a browser, and a log for TensorBoard."""
