"""Finding duplicates in a collection: `Index`, `dedupe`, and what they learn from a run."""
