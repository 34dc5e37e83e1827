"""Where a cloud's heights above ground come from."""

import numpy as np

from ucrg.align.layout import field_named
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.geometry.terrain import Terrain
from ucrg.io.base import Chunk


class Heights:
    """From a field or, once it has seen all points, from the terrain; zero if not `needed`."""

    def __init__(self, scan: Scan, field: str | None, needed: bool = True) -> None:
        self._scan = scan
        self._field = field_named(scan.file, field, "height_field") if field and needed else None
        self.terrain = Terrain() if needed and not field else None

    def see(self, xyz: Array) -> None:
        if self.terrain:
            self.terrain.add(xyz)

    def stated(self, chunk: Chunk) -> Array:
        """The field's values in metres, or zeros."""
        if self._field is None:
            return np.zeros(len(chunk), np.float32)
        return (chunk.column(self._field) * self._scan.units.vertical).astype(np.float32)

    def settled(self, xyz: Array, stated: Array) -> Array:
        return self.terrain.height(xyz) if self.terrain else stated
