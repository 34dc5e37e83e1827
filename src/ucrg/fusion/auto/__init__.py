"""`auto`: the sources' smoothed scores, averaged with models that learn from the labels."""
