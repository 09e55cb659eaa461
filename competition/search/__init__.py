"""`Index`, and the retrievers that find candidates for it."""
