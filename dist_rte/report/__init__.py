"""Views of a run for people: an HTML report, and a log for TensorBoard."""
