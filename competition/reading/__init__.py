"""Finds and reads users' files, and checks them once, at the door."""
