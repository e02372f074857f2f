"""The run folder and its checkpoints. docs/formats.md describes the files."""
