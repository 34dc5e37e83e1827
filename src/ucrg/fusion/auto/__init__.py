"""`auto`: the gate, smoothed over neighbourhoods and corrected where that is safe."""
