"""The release's number. The package's metadata is built from it, and it is there without an install too."""

__version__ = "0.5.0"
