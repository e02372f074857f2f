"""What evaluation and queries share: scorers, the look-up of names, and the index of known triples."""
