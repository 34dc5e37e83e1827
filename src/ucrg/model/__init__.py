"""A fitted model with its names: what `ucrg.fit` returns, and what it does with arrays."""
