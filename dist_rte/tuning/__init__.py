"""Looking at a graph, and searching for the settings that suit it."""
