"""Choosing the part of a large labelled cloud that is learnt from.

It is whole blocks, since those keep the point spacing and each label's surroundings.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, finite, has_position
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.regions import Regions

FEW_LABELS = 10_000
"""Up to this many in a cloud, every label is kept."""
_LARGEST_BLOCK = 100_000
_AROUND = np.array(list(product((-1, 0, 1), repeat=3)))

Selector = Callable[[Array], Array]
"""Gives the rows to keep of any (N, 3) points of the cloud."""


def choose_blocks(
    sample: Array, labelled: Array, classes: Array, total: int, wanted: int
) -> Selector:
    """About `wanted` of a cloud's `total` points.

    Args:
        sample: (n, 3) an even sample of its points.
        labelled: (m, 3) its labelled points, or over `FEW_LABELS` of them; with their `classes`.
    """
    placed, sample = has_position(labelled), finite(sample)
    if len(labelled) <= FEW_LABELS:
        return _around_each(sample, labelled[placed], wanted / total)
    scale = len(sample) / total
    regions = Regions(sample, min(_LARGEST_BLOCK, wanted / 4) * scale)
    counts = np.zeros((regions.count, NO_CLASS), np.int64)
    np.add.at(counts, (regions.of(labelled[placed]), classes[placed]), 1)
    # For each class the block richest in it, and then others at random.
    richest = counts.argmax(axis=0)[counts.any(axis=0)]
    others = np.random.default_rng(0).permutation(np.flatnonzero(counts.any(axis=1)))
    order = np.array(list(dict.fromkeys([*richest, *others])), int)
    sizes = np.bincount(regions.of(sample), minlength=regions.count)
    fitting = np.searchsorted(sizes[order].cumsum(), wanted * scale)
    kept = np.isin(np.arange(regions.count), order[: max(fitting, len({*richest}))])
    return lambda xyz: np.flatnonzero(kept[regions.of(xyz)])


def _around_each(sample: Array, labelled: Array, share: float) -> Selector:
    """A cube around each label, as large as leaves `share` of the cloud."""

    def rows(xyz: Array) -> Array:
        return np.flatnonzero(cubes.find(cell_keys(xyz, size)) >= 0)

    for size in (np.ptp(sample, axis=0).max() + 1) / 1.25 ** np.arange(80):
        cubes = Cells()
        cubes.add((cell_keys(labelled, size)[:, None] + _AROUND).reshape(-1, 3))
        if len(rows(sample)) <= share * len(sample):
            break
    return rows
