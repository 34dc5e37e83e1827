"""The study file, and whole jobs over files."""
