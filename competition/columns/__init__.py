"""Column sources: the parts of a model, each of which gives its stack some columns."""
