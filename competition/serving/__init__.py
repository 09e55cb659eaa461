"""A trained `Model`: scoring new pairs with it, evaluating it, and its files."""
