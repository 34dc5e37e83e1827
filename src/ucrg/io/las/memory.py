"""A `laspy.LasData`, read as its file would be."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesVlr

from ucrg.io.base import Added, Batches
from ucrg.io.las.envelope import EXTRA_BYTES
from ucrg.io.las.file import LasChunk, LasFile


class LasInMemory(LasFile):
    """Its `path` only names it in messages. The caller's points are shared, and never changed."""

    def __init__(self, data: laspy.LasData, name: str) -> None:
        self.path, self.count, self.header = Path(name), len(data.points), deepcopy(data.header)
        # A header's scales can be edited, and then apply only once the points are written.
        self.header.scales, self.header.offsets = data.points.scales, data.points.offsets
        described = [v.record_data_bytes() for v in self.header.vlrs if _key(v) == EXTRA_BYTES]
        with self._decoding():
            self._find_fields(described, data.points.array.itemsize)
        self._records = np.ascontiguousarray(data.points.array).view(self._layout)

    def _projection(self, number: int) -> bytes:
        records = (*(self.header.evlrs or ()), *self.header.vlrs)
        found = (v for v in records if _key(v) == (b"LASF_Projection", number))
        return next((vlr.record_data_bytes() for vlr in found), b"")

    def _read(self, size: int) -> Iterator[LasChunk]:
        for first in range(0, self.count, size):
            yield LasChunk(self, self._records[first : first + size])

    def with_columns(self, added: Sequence[Added], batches: Batches) -> laspy.LasData:
        """What laspy would read from this cloud's `copy`. COPC's index no longer fits, and goes."""
        extras, blocks = self._widened(added, batches)
        described = ExtraBytesVlr()
        described.parse_record_data(b"".join(field.descriptor for field in extras))
        point_format = laspy.PointFormat(self.point_format.id)
        for dimension in described.type_of_extra_dims():
            point_format.add_extra_dimension(dimension)

        header = deepcopy(self.header)
        header.point_format = point_format
        for records in filter(None, (header.vlrs, header.evlrs)):
            records[:] = [v for v in records if v.user_id != "copc" and _key(v) != EXTRA_BYTES]
        header.vlrs.append(described)
        points = np.concatenate([*blocks]).view(point_format.dtype())
        copy = laspy.LasData(header, laspy.PackedPointRecord(points, point_format))
        copy.update_header()
        return copy


def _key(vlr: Any) -> tuple[bytes, int]:
    return vlr.user_id.encode(), vlr.record_id
