"""Point files: the header first, then chunks in, and chunks with new columns out."""
