"""The map and reduce stages that turn files of triples into a prepared graph. `build` runs them in order."""
