"""What stages run on: the cache, files, workers and the terminal. Nothing here computes."""
