"""What a competition adds to training: test pairs, the question graph and the prior."""
