"""The training loop and its parts: planning rounds, training them, and keeping track of progress."""
