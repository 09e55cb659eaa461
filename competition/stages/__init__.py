"""The steps of a run, one module each. `competition.pipeline` puts them in order."""
