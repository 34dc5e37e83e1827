"""Where a cloud's heights above ground come from."""

from collections.abc import Sequence

import numpy as np

from ucrg.align.layout import field_named, find_field
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.geometry.heights import fill_heights, usable_heights
from ucrg.geometry.terrain import Terrain
from ucrg.io.base import Chunk


class Heights:
    """From a field, and where that has no value from the terrain; zero if not `needed`."""

    def __init__(self, scan: Scan, field: str | None, needed: bool = True) -> None:
        self._scan = scan
        self._field = find_field(scan.file, field) if field and needed else None
        self.terrain = Terrain() if needed else None
        self.lacks_field = bool(field and needed and not self._field)

    def see(self, xyz: Array) -> None:
        if self.terrain:
            self.terrain.add(xyz)

    def stated(self, chunk: Chunk) -> Array:
        """The field's values in metres, and NaN where they are to be computed."""
        if self._field is None:
            return np.full(len(chunk), np.nan if self.terrain else 0, np.float32)
        return usable_heights(chunk.column(self._field) * self._scan.units.vertical)

    def settled(self, xyz: Array, stated: Array) -> Array:
        """Once all points have been seen."""
        terrain = self.terrain
        return fill_heights(xyz, stated, lambda: terrain) if terrain else stated


def require_height_field(scans: Sequence[Scan], field: str | None) -> None:
    """A `field` that none of the labelled clouds has is taken for a slip of the pen."""
    if field and not any(find_field(scan.file, field) for scan in scans):
        field_named(scans[0].file, field, "height_field")
