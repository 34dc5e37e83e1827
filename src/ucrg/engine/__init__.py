"""Map and reduce over clouds: regions, tiles, workers, resuming and the output folder."""
