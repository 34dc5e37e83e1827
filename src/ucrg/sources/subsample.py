"""The grid subsample on which every kind of model works."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.points import Points
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.voxels import VoxelMeans, VoxelSums


class Subsample:
    """`points` has one point per voxel of `pieces`, with its mean position, fields and height."""

    def __init__(self, pieces: Iterable[Points], voxel: float, field_count: int) -> None:
        sums, names = VoxelSums(voxel, field_count + 1), [*map(str, range(field_count))]
        for piece in map(Points.located, pieces):
            height = np.zeros(len(piece), np.float32) if piece.height is None else piece.height
            sums.add(piece.coordinates, np.column_stack([*piece.fields.values(), height]))
        self.voxels = sums.means()
        *fields, height = np.ascontiguousarray(self.voxels.values.T)
        named = dict(zip(names, fields, strict=True))
        self.points = Points(xyz=self.voxels.xyz, height=height, fields=named)

    def with_values(self, values: Array) -> VoxelMeans:
        return replace(self.voxels, values=for_kernel(values, np.float32))

    def voxel_of(self, xyz: Array) -> Array:
        """(N,) the row in `points` of each of the original points `xyz`."""
        return self._cells.find(cell_keys(xyz, self.voxels.size))

    @cached_property
    def _cells(self) -> Cells:
        cells = Cells(room=len(self.voxels))
        cells.add(self.voxels.keys)
        return cells
