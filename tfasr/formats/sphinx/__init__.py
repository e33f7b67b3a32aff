"""The mixture weights of SphinxTrain and PocketSphinx."""
