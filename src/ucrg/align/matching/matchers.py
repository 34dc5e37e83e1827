"""Finding, for each point of a cloud, a source's values."""

from collections.abc import Iterator

import numpy as np

from ucrg.align.fields.layout import Layout
from ucrg.align.matching.nearest import Nearest
from ucrg.align.matching.rows import RowOrder, find_row_order
from ucrg.align.scan import LocatedFile, Scan
from ucrg.core.alignment import Matching
from ucrg.core.arrays import Array
from ucrg.io.base import Chunk


class Matcher:
    """Follows one pass over a cloud, chunk by chunk.

    Coordinates, where the source has them, are compared at every row. A row that disagrees is
    looked up among all the source's points, so the result is the same at any chunk size.
    """

    def __init__(
        self, cloud: Scan, layout: Layout, offset: Array | None, reach: float | None, size: int
    ) -> None:
        self._cloud, self._layout, self._reach = cloud, layout, reach
        self._own = layout.file is cloud.file
        self._rows: Iterator[Chunk] = iter(()) if self._own else layout.file.chunks(size)
        self._source: LocatedFile | None = None
        self._order: RowOrder | None = None
        self._nearest: Nearest | None = None
        self._unmatched = 0
        if layout.axes and not self._own:
            self._source = LocatedFile(layout.file, layout.axes, cloud.units)
            self._shift = None if offset is None else self._source.units.in_metres(offset)
            if layout.file.count == cloud.file.count and not layout.is_subset:
                heads = cloud.first_points(), self._source.first_points()
                self._order = find_row_order(*heads, self._shift)

    @property
    def needs_coordinates(self) -> bool:
        return self._source is not None

    def values(self, chunk: Chunk, xyz: Array | None) -> Array:
        """The layout's values for the next `chunk` of the cloud, whose points are at `xyz`."""
        if self._source is None or xyz is None:
            return self._layout.values(chunk if self._own else next(self._rows))
        if self._order is None:
            self._unmatched += len(xyz)
            return self._search(self._source, self._shift).values(xyz)
        rows = next(self._rows)
        values = self._layout.values(rows)
        unmatched = np.flatnonzero(~self._order.agrees(xyz, self._source.xyz(rows)))
        if len(unmatched):
            self._unmatched += len(unmatched)
            values = values.copy()
            values[unmatched] = self._search(self._source, self._order.shift).values(xyz[unmatched])
        return values

    def finish(self) -> Matching:
        """After the last chunk. Refuses a source that turned out to be of another cloud."""
        if self._source is None:
            return Matching(by="own fields" if self._own else "row")
        used = self._nearest or self._order
        shift = tuple(used.shift.round(4)) if used and used.shift.any() else None
        if self._nearest is None:
            return Matching(by="verified row", shift=shift)
        if 2 * self._unmatched > self._cloud.file.count:
            self._nearest.verify()
        return Matching(by="nearest point", shift=shift, reach=round(self._nearest.reach, 4))

    def _search(self, source: LocatedFile, shift: Array | None) -> Nearest:
        if self._nearest is None:
            self._nearest = Nearest(self._cloud, source, self._layout, shift, self._reach)
        return self._nearest
