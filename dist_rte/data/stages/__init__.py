"""The map and reduce stages of `prepare`. `build` runs them in order."""
