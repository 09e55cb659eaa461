"""The meta-model that joins features and base models' predictions."""
