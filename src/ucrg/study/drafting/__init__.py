"""Drafting a study from the folders that a user has, for `ucrg init`."""
