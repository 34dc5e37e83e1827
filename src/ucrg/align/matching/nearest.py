"""Matching by nearest neighbour, for a source that is thinned, shuffled, cropped or duplicated."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ucrg.core.arrays import Array, every_nth
from ucrg.geometry.cells import Cells
from ucrg.geometry.close_pairs import CloseSearch
from ucrg.geometry.kdtree import KDTree

_LIES_ON_CLOUD = 0.9  # The share of a source's points that must have a cloud point beside them.

Pieces = Iterable[tuple[Array, Array]]
"""A source's finite (n, 3) coordinates with their (n, C) values, in its own order."""


class Distances(NamedTuple):
    """In metres: how far `rounding` can have moved a point, the source's typical `spacing`, and
    the `reach` within which a cloud point takes the source's nearest prediction."""

    rounding: float
    spacing: float
    reach: float

    @staticmethod
    def among(source: KDTree, rounding: float, reach: float | None) -> "Distances":
        gaps = source.nearest(every_nth(source.points, 20_000), k=2)[0][:, 1]
        typical, wide = np.quantile(gaps, [0.5, 0.995]) if len(source) > 1 else (0.0, 0.0)
        reach = reach or float(max(1.5 * typical, min(wide, 20 * typical)) + rounding)
        return Distances(rounding, float(typical), reach)


class Overlap(NamedTuple):
    """Of the `cloud`'s points, those `covered` by the source and `coincident` with one of its own.
    Of the `source`'s, those `inside` the cloud's box, and of these the ones `on_cloud`."""

    cloud: int
    covered: int
    coincident: int
    source: int
    inside: int
    on_cloud: int

    def is_match(self, is_subset: bool) -> bool:
        """Nearness is not enough, since two plots in local coordinates overlap. The source's points
        must lie on the cloud's or, if the cloud is the thinner one, the cloud's on the source's."""
        overlaps = 2 * self.inside >= self.source or 2 * self.covered >= self.cloud
        is_thinner = self.coincident >= _LIES_ON_CLOUD * self.covered and not is_subset
        lies_on = self.on_cloud >= _LIES_ON_CLOUD * self.inside or is_thinner
        return not self.cloud or bool(self.covered and overlaps and lies_on)


class Nearest:
    """Holds a source's points, and takes the cloud's a chunk at a time.

    Args:
        missing: The value where the source has no point within reach.
    """

    def __init__(
        self, pieces: Pieces, missing: float, measure: Callable[[KDTree], Distances]
    ) -> None:
        xyz, values = distinct_points(pieces)
        self._values = np.vstack([values, np.full(values.shape[1], missing, np.float32)])
        self.tree = KDTree(xyz)
        self.distances = measure(self.tree)
        radius = min(1.25 * self.distances.spacing, self.distances.reach)
        self._close = CloseSearch(xyz, radius) if radius > 1e-6 else None
        self._closest = np.full(len(xyz) + 1, np.inf, np.float32)
        self._box = box_around(xyz[:0])
        self._counts = np.zeros(3, np.int64)  # The first three of an `Overlap`.

    def values(self, xyz: Array) -> Array:
        """The source's values at the cloud points `xyz`."""
        distances, rows = self._nearest(xyz)
        np.minimum.at(self._closest, rows, distances.astype(np.float32))
        self._counts += len(rows), (rows >= 0).sum(), (distances <= self.distances.rounding).sum()
        self._box = box_around(xyz, self._box)
        return self._values.take(rows, axis=0)

    def _nearest(self, xyz: Array) -> tuple[Array, Array]:
        if self._close is None:
            distances, rows = np.empty(len(xyz)), np.full(len(xyz), -1)
        else:
            distances, rows = self._close.nearest(xyz)
        left = np.flatnonzero(rows < 0)
        found = self.tree.nearest(xyz.take(left, axis=0), reach=self.distances.reach)
        distances[left], rows[left] = (own[:, 0] for own in found)
        return distances, rows

    def overlap(self, box: Array | None = None, rows: Array | slice = slice(None)) -> Overlap:
        """So far. For one region, give the whole cloud's `box`, and the region's own `rows`."""
        low, high = self._box if box is None else box
        beside = self.distances.spacing + self.distances.rounding  # As a voxel's centre is.
        points, closest = self.tree.points[rows], self._closest[:-1][rows]
        inside = ((points >= low - beside) & (points <= high + beside)).all(axis=1)
        return Overlap._make(
            [*self._counts, len(points), inside.sum(), (closest[inside] <= beside).sum()]
        )


def box_around(xyz: Array, box: Array | None = None) -> Array:
    """The (2, 3) corners of the box that holds the points that have a position, and any `box`."""
    low, high = ([np.inf] * 3, [-np.inf] * 3) if box is None else box
    sides = (np.fmin, low), (np.fmax, high)
    return np.array([[f.reduce(xyz[:, d], initial=own[d]) for d in range(3)] for f, own in sides])


def distinct_points(pieces: Pieces) -> tuple[Array, Array]:
    """The positions, each once, with the values of the first point there."""
    seen, positions, values = Cells(), [], []
    for xyz, own in pieces:
        before = len(seen)
        numbers = seen.add(xyz.view(np.int64))
        first = np.diff(np.maximum.accumulate(np.append(before - 1, numbers))) > 0
        positions.append(xyz[first])
        values.append(own[first])
    return np.concatenate(positions), np.concatenate(values)
