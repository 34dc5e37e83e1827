"""The nouns of the project: legend, points, labels, decision, confusion counts."""
