"""The readers of each file format. Each yields Arrow tables with the text columns head, relation and tail."""
