"""The nouns of the project: legend, pool, calibration, decision, confusion counts."""
