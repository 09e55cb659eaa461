"""What the networks share: batches, word embeddings and the training loop."""
