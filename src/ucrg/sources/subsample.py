"""The grid subsample on which every kind of model works."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ucrg.core.arrays import Array, for_kernel, has_position
from ucrg.core.points import Points
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.voxels import VoxelMeans, VoxelSums


class Subsample:
    """`points` has one point per voxel of `pieces`, with its mean position, values and height."""

    def __init__(self, pieces: Iterable[Points], voxel: float, width: int) -> None:
        voxels = VoxelSums(voxel, width + 1)
        for piece in pieces:
            if not np.isfinite(piece.xyz).all():
                piece = piece.take(np.flatnonzero(has_position(piece.xyz)))
            values = np.column_stack([piece.values, piece.height])
            voxels.add(piece.xyz, np.nan_to_num(values, posinf=0, neginf=0))
        self._voxels = means = voxels.means()
        self.points = Points(means.xyz, means.values[:, :-1].copy(), means.values[:, -1].copy())

    def with_values(self, values: Array) -> VoxelMeans:
        return replace(self._voxels, values=for_kernel(values, np.float32))

    def voxel_of(self, xyz: Array) -> Array:
        """(N,) the row in `points` of each of the original points `xyz`."""
        return self._cells.find(cell_keys(xyz, self._voxels.size))

    @cached_property
    def _cells(self) -> Cells:
        cells = Cells(room=len(self._voxels))
        cells.add(self._voxels.keys)
        return cells
