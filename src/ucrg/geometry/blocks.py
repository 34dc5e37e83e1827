"""Choosing part of a large labelled cloud to learn from."""

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, has_position
from ucrg.geometry.regions import Regions

_LARGEST_BLOCK = 100_000


class Blocks:
    """Whole blocks of one plot, up to about `wanted` of its `total` points.

    They are planned from a sample's `xyz` and `labels`: for each class the block richest in it,
    and then others at random. Blocks, unlike scattered points, keep the point spacing.
    """

    def __init__(self, xyz: Array, labels: Array, total: int, wanted: int) -> None:
        placed = has_position(xyz)
        xyz, labels, scale = xyz[placed], labels[placed], len(xyz) / total
        self._regions = Regions(xyz, min(_LARGEST_BLOCK, wanted / 4) * scale)
        block = self._regions.of(xyz)
        counts = np.zeros((self._regions.count, NO_CLASS + 1), np.int64)
        np.add.at(counts, (block, labels), 1)
        labelled = counts[:, :NO_CLASS]
        richest = labelled.argmax(axis=0)[labelled.any(axis=0)]
        others = np.random.default_rng(0).permutation(np.flatnonzero(labelled.any(axis=1)))
        order = np.array(list(dict.fromkeys([*richest, *others])), int)
        fitting = np.searchsorted(counts[order].sum(axis=1).cumsum(), wanted * scale)
        self._kept = np.isin(np.arange(len(counts)), order[: max(fitting, len({*richest}))])

    def rows(self, xyz: Array) -> Array:
        return np.flatnonzero(self._kept[self._regions.of(xyz)])
