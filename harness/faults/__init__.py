"""Seeded faults at random moments, against real Ray nodes and a real MinIO server."""
