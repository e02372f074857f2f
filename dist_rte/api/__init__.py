"""What the command line and the Python functions both call."""
