"""How the starter, and models trained from it, prepare a text and a pair."""
