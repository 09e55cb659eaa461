"""Turns question pairs into arrays: the corpus, text features and graph features."""
