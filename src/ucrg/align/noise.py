"""Points that a file marks as noise. They take no part in terrain, neighbourhoods or scores."""

from collections.abc import Collection

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.names import find
from ucrg.io.base import Chunk, PointFile


class Noise:
    """Points that are withheld, or whose `classification` is one of `codes`."""

    def __init__(self, file: PointFile, codes: Collection[int]) -> None:
        self._withheld = find("withheld", file.fields)
        self._classification = find("classification", file.fields)
        self._codes = codes

    def mask(self, chunk: Chunk) -> Array:
        """(N,) whether each point is noise."""
        noise = np.zeros(len(chunk), bool)
        if self._withheld:
            noise |= chunk.column(self._withheld) > 0
        if self._classification:
            classification = np.ascontiguousarray(chunk.column(self._classification))
            for code in self._codes:
                noise |= classification == code
        return noise

    def hide(self, chunk: Chunk, xyz: Array) -> Array:
        """The chunk's (N, 3) coordinates with NaN for noise, which is then nobody's neighbour."""
        noise = self.mask(chunk)
        return np.where(noise[:, None], np.nan, xyz) if noise.any() else xyz
