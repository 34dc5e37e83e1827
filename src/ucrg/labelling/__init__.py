"""Which points to ask a person about, and what to make of the answers. No file is touched."""
