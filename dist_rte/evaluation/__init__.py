"""Metrics of link prediction and triple classification, computed by all workers together."""
