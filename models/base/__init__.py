"""The base models, one to a module. `registry.py` lists them."""
