"""Describe a graph's structure, and search for the settings that suit it."""
