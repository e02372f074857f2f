"""What evaluation and inference share: scores, scorers, name look-up and the index of known triples."""
