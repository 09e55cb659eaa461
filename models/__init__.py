"""Models that take arrays and settings, and return arrays."""
