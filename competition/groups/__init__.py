"""Training on questions in groups: the one part that uses both the pipeline and search."""
