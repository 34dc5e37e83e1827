"""Whether a source lists the cloud's points in the cloud's order, however it rounded them."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, finite, for_kernel
from ucrg.core.kernels import kernel

_COARSEST_EXPORT = 0.01  # Metres. Coarser steps are believed only where float32 explains them.


@dataclass(frozen=True)
class RowOrder:
    """A row of the source is the same point if, plus `shift`, it is within `tolerance` per axis."""

    shift: Array
    tolerance: Array

    def agrees(self, cloud: Array, source: Array) -> Array:
        """(N,) mask of the rows that are the same point."""
        cloud, source = for_kernel(cloud), for_kernel(source)
        return _agrees(cloud, source, self.shift, self.tolerance)


def rounding(cloud: Array, source: Array) -> Array:
    """(3,) how far rounding, in either of the two samples, can have moved a point."""
    cloud, source = finite(cloud), finite(source)
    size = np.maximum(*(np.abs(xyz).max(axis=0, initial=0) for xyz in (cloud, source)))
    believable = np.maximum(np.spacing(size.astype(np.float32)), _COARSEST_EXPORT)
    step = np.minimum(np.maximum(_step(cloud), _step(source)), believable)
    return step / 2 + np.minimum(step, _COARSEST_EXPORT) / 2 + 0.001  # Some tools truncate.


def find_row_order(cloud: Array, source: Array, offset: Array | None) -> RowOrder | None:
    """From the first rows of both files. Without a stated `offset`, a shift is also looked for."""
    tolerance = rounding(cloud, source)
    order = RowOrder(np.zeros(3) if offset is None else offset, tolerance)
    if not len(cloud) or order.agrees(cloud, source).mean() >= 0.9:
        return order
    moves = finite(cloud - source)
    if offset is not None or len(moves) < 10:
        return None
    if (np.ptp(finite(cloud), axis=0) < 4 * tolerance).all():
        return None
    order = RowOrder(moves.mean(axis=0), 1.5 * tolerance)
    return order if order.agrees(cloud, source).mean() >= 0.99 else None


def _step(xyz: Array) -> Array:
    """(3,) the smallest difference between two coordinates."""
    gaps = np.diff(np.sort(np.ascontiguousarray(xyz[:20_000].T)))
    return gaps.min(axis=1, initial=np.inf, where=gaps > 0)


@kernel
def _agrees(cloud: Array, source: Array, shift: Array, tolerance: Array) -> Array:
    same = np.ones(len(cloud), np.bool_)
    for i in range(len(cloud)):
        for d in range(3):
            a, b = cloud[i, d], source[i, d]
            same[i] &= (abs(a - b - shift[d]) <= tolerance[d]) | ((a != a) & (b != b))
    return same
