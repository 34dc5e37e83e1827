"""Whether a source's rows are in its cloud's order."""
