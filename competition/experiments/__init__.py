"""The commands that repeat, rank, compare, blend and tune runs."""
