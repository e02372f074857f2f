"""Seeded faults at random moments, against real Ray nodes and a real MinIO server.

    python -m benchmarks.fault_campaign

It fails unless every run finishes, loses no committed checkpoint, and ends with the embeddings of an
undisturbed run. The seed fixes the order of the faults, their victims and their delays.
"""
