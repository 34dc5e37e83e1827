"""Matching by nearest neighbour, for a source that is thinned, shuffled, cropped or duplicated."""

import numpy as np

from ucrg.align.fields.layout import Layout
from ucrg.align.matching.rows import rounding
from ucrg.align.matching.shift import find_shift
from ucrg.align.scan import LocatedFile
from ucrg.core.arrays import Array, every_nth, finite, has_position
from ucrg.geometry.cells import Cells
from ucrg.geometry.close_pairs import CloseSearch
from ucrg.geometry.kdtree import KDTree

_LIES_ON_CLOUD = 0.9  # The share of a source's points that must have a cloud point beside them.


class Nearest:
    """Holds the whole source, and takes the cloud a chunk at a time."""

    def __init__(
        self,
        cloud: LocatedFile,
        source: LocatedFile,
        layout: Layout,
        shift: Array | None,
        reach: float | None,
    ) -> None:
        cloud.require_metric(
            f"matching it to {source.file.path.name}, whose rows differ,", upright=False
        )
        self._source = source
        xyz, values = _distinct_points(source, layout)
        self._is_subset = layout.is_subset
        unmatched = np.full(values.shape[1], 0 if layout.is_subset else np.nan, np.float32)
        self._values = np.vstack([values, unmatched])
        self._tree = KDTree(xyz)
        self._slack = float(np.linalg.norm(rounding(cloud.first_points(), source.first_points())))

        if layout.is_subset:  # A point is in it or not; lying near one that is says nothing.
            reach, shift = reach or self._slack, np.zeros(3) if shift is None else shift

        gaps = self._tree.nearest(every_nth(xyz, 20_000), k=2)[0][:, 1]
        typical, wide = np.quantile(gaps, [0.5, 0.995]) if len(xyz) > 1 else (0.0, 0.0)
        self._beside = typical + self._slack  # A voxel's centre is this near to one of its points.
        self.reach = reach or float(max(1.5 * typical, min(wide, 20 * typical)) + self._slack)
        """Metres within which a cloud point takes the source's nearest prediction."""
        self.shift = find_shift(cloud, self._tree, typical, self.reach) if shift is None else shift

        radius = min(1.25 * typical, self.reach)
        self._close = CloseSearch(xyz, radius) if radius > 1e-6 else None
        self._closest = np.full(len(xyz) + 1, np.inf, np.float32)
        self._box = np.array([[np.inf] * 3, [-np.inf] * 3])
        self._counts = np.zeros(3, np.int64)  # Cloud points: all, within reach, coincident.

    def values(self, xyz: Array) -> Array:
        """The source's values at the cloud points `xyz`; NaN where none is within reach."""
        xyz = xyz - self.shift if self.shift.any() else xyz
        distances, rows = self._nearest(xyz)
        np.minimum.at(self._closest, rows, distances.astype(np.float32))
        self._counts += len(rows), (rows >= 0).sum(), (distances <= self._slack).sum()
        self._box[0] = np.fmin(self._box[0], [np.fmin.reduce(axis) for axis in xyz.T])
        self._box[1] = np.fmax(self._box[1], [np.fmax.reduce(axis) for axis in xyz.T])
        return self._values.take(rows, axis=0)

    def _nearest(self, xyz: Array) -> tuple[Array, Array]:
        if self._close is None:
            distances, rows = np.empty(len(xyz)), np.full(len(xyz), -1)
        else:
            distances, rows = self._close.nearest(xyz)
        left = np.flatnonzero(rows < 0)
        found = self._tree.nearest(xyz.take(left, axis=0), reach=self.reach)
        distances[left], rows[left] = (own[:, 0] for own in found)
        return distances, rows

    def verify(self) -> None:
        """After the last chunk, refuse a source that is not of this cloud.

        Nearness is not enough, since two plots in local coordinates overlap. The source's points
        must lie on the cloud's or, if the cloud is the thinner one, the cloud's on the source's.
        """
        points, covered, coincident = self._counts
        low, high = self._box[0] - self._beside, self._box[1] + self._beside
        inside = ((self._tree.points >= low) & (self._tree.points <= high)).all(axis=1)
        on_cloud = (self._closest[:-1][inside] <= self._beside).sum()
        overlaps = 2 * inside.sum() >= len(inside) or 2 * covered >= points
        is_thinner = coincident >= _LIES_ON_CLOUD * covered and not self._is_subset
        lies_on = on_cloud >= _LIES_ON_CLOUD * inside.sum() or is_thinner
        if points and not (covered and overlaps and lies_on):
            raise self._source.file.fault(
                f"it does not match its cloud: {on_cloud / len(inside):.0%} of its points lie on "
                "the cloud's, expected nearly all, and no constant shift mends that. Is it from "
                "another plot? If it was moved, state offset = [x, y, z]."
            )


def _distinct_points(source: LocatedFile, layout: Layout) -> tuple[Array, Array]:
    """The source's positions, each once, with the values of the first point there."""
    seen, positions, values = Cells(), [], []
    for chunk in source.file.chunks():
        xyz, own = source.xyz(chunk), layout.values(chunk)
        if len(finite(xyz)) < len(xyz):
            xyz, own = finite(xyz), own[has_position(xyz)]
        before = len(seen)
        numbers = seen.add(xyz.view(np.int64))
        first = np.diff(np.maximum.accumulate(np.append(before - 1, numbers))) > 0
        positions.append(xyz[first])
        values.append(own[first])
    if not len(seen):
        raise source.file.fault("it has no points, but its cloud has. Run the model again.")
    return np.concatenate(positions), np.concatenate(values)
