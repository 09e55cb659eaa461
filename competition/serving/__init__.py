"""Using a trained model: scoring new pairs and searching a collection."""
