"""The labelling page: its server, and what that keeps and works out."""
