"""Finding, for each point of a cloud, a source's values."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ucrg.align.fields.layout import Layout
from ucrg.align.matching.nearest import Distances, Nearest, Pieces
from ucrg.align.matching.on_disk import NearestOnDisk
from ucrg.align.matching.rows import RowOrder, find_row_order, rounding
from ucrg.align.matching.shift import find_shift
from ucrg.align.scan import LocatedFile, Scan
from ucrg.core.alignment import Matching
from ucrg.core.arrays import Array, finite, has_position
from ucrg.io.base import Chunk

MOST_IN_MEMORY = 2_000_000
"""Points of a source that is matched by nearest point."""


class Matcher:
    """Follows one pass over a cloud, chunk by chunk.

    Coordinates, where the source has them, are compared at every row. A row that disagrees is
    looked up among all the source's points, so the result is the same at any chunk size.
    """

    def __init__(
        self,
        cloud: Scan,
        layout: Layout,
        offset: Array | None,
        reach: float | None,
        size: int,
        scratch: Path | None = None,
    ) -> None:
        self._cloud, self._layout, self._reach, self._scratch = cloud, layout, reach, scratch
        self._own = layout.file is cloud.file
        self._rows: Iterator[Chunk] = iter(()) if self._own else layout.file.chunks(size)
        self._source: LocatedFile | None = None
        self._order: RowOrder | None = None
        self._nearest: Nearest | NearestOnDisk | None = None
        self._shift, self._unmatched = np.zeros(3), 0
        self._knows_shift = offset is not None or layout.is_subset
        if layout.axes and not self._own:
            self._source = LocatedFile(layout.file, layout.axes, cloud.units)
            stated = None if offset is None else self._source.units.in_metres(offset)
            self._shift = self._shift if stated is None else stated
            if layout.file.count == cloud.file.count and not layout.is_subset:
                heads = cloud.first_points(), self._source.first_points()
                self._order = find_row_order(*heads, stated)
            if self._order:
                self._shift, self._knows_shift = self._order.shift, True

    @property
    def needs_coordinates(self) -> bool:
        return self._source is not None

    def values(self, chunk: Chunk, xyz: Array | None) -> Array:
        """The layout's values for the next `chunk` of the cloud, whose points are at `xyz`."""
        if self._source is None or xyz is None:
            return self._layout.values(chunk if self._own else next(self._rows))
        if self._order is None:
            return self._looked_up(self._source, xyz)
        rows = next(self._rows)
        values = self._layout.values(rows)
        unmatched = np.flatnonzero(~self._order.agrees(xyz, self._source.xyz(rows)))
        if len(unmatched):
            values = values.copy()
            values[unmatched] = self._looked_up(self._source, xyz[unmatched])
        return values

    def finish(self) -> Matching:
        """After the last chunk. Refuses a source that turned out to be of another cloud."""
        if self._source is None:
            return Matching(by="own fields" if self._own else "row")
        shift = tuple(self._shift.round(4)) if self._shift.any() else None
        if self._nearest is None:
            return Matching(by="verified row", shift=shift)
        overlap, is_most = self._nearest.overlap(), 2 * self._unmatched > self._cloud.file.count
        if is_most and not overlap.is_match(self._layout.is_subset):
            raise self._source.file.fault(
                f"it does not match its cloud: {overlap.on_cloud / overlap.source:.0%} of its "
                "points lie on the cloud's, expected nearly all, and no constant shift mends that. "
                "Is it from another plot? If it was moved, state offset = [x, y, z]."
            )
        reach = round(self._nearest.distances.reach, 4)
        return Matching(by="nearest point", shift=shift, reach=reach)

    def _looked_up(self, source: LocatedFile, xyz: Array) -> Array:
        self._nearest = self._nearest or self._search_in(source)
        self._unmatched += len(xyz)
        return self._nearest.values(self._shifted(xyz))

    def _shifted(self, xyz: Array) -> Array:
        return xyz - self._shift if self._shift.any() else xyz

    def _search_in(self, source: LocatedFile) -> Nearest | NearestOnDisk:
        cloud, name = self._cloud, source.file.path.name
        cloud.require_metric(f"matching it to {name}, whose rows differ,", upright=False)
        slack = float(np.linalg.norm(rounding(cloud.first_points(), source.first_points())))
        reach, missing = self._reach, np.nan
        if self._layout.is_subset:  # A point is in it or not; lying near one that is says nothing.
            reach, missing = reach or slack, 0.0
        measure = partial(Distances.among, rounding=slack, reach=reach)

        if source.file.count > MOST_IN_MEMORY:
            queries = map(self._shifted, self._queries(source))
            on_disk = NearestOnDisk(self._pieces(source), missing, measure, queries, self._scratch)
            if self._knows_shift or on_disk.overlap().is_match(self._layout.is_subset):
                return on_disk
        nearest = Nearest(self._pieces(source), missing, measure)
        if not self._knows_shift:  # Finding one takes the whole source.
            _, spacing, reach = nearest.distances
            self._shift = find_shift(cloud, nearest.tree, spacing, reach)
        return nearest

    def _pieces(self, source: LocatedFile) -> Pieces:
        count = 0
        for chunk in source.file.chunks():
            xyz, values = source.xyz(chunk), self._layout.values(chunk)
            if len(finite(xyz)) < len(xyz):
                xyz, values = finite(xyz), values[has_position(xyz)]
            count += len(xyz)
            yield xyz, values
        if not count:
            raise source.file.fault("it has no points, but its cloud has. Run the model again.")

    def _queries(self, source: LocatedFile) -> Iterator[Array]:
        """All the points that `values` will look up."""
        rows = source.file.chunks()
        for xyz in map(self._cloud.xyz, self._cloud.file.chunks()):
            yield xyz[~self._order.agrees(xyz, source.xyz(next(rows)))] if self._order else xyz
