"""Queries of a trained model by name, and the export of its parameters."""
