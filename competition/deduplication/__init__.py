"""`dedupe`: sorts a list into groups, by a model and by a user's answers."""
