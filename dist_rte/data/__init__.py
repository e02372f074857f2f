"""From users' files to a prepared graph of ids, and reading that graph back."""
