"""The study file: its schema, its paths, and the inputs that it gives each cloud."""
