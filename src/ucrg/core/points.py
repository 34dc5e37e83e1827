"""Points with values attached, for rules that look at each point's surroundings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import non_allocating_kernel


@dataclass(frozen=True, eq=False)
class Points:
    """(N, 3) `xyz` in metres, (N, C) float32 `values`, and (N,) float32 `height` above ground."""

    xyz: Array
    values: Array
    height: Array

    def __len__(self) -> int:
        return len(self.xyz)

    def take(self, rows: Array) -> "Points":
        return Points(*(array.take(rows, axis=0) for array in (self.xyz, self.values, self.height)))

    def packed(self, rows: Array) -> Array:
        """A row of 32-bit words for each of the points at `rows`, for a scratch file."""
        out = np.empty((len(rows), 7 + self.values.shape[1]), np.float32)
        xyz = for_kernel(self.xyz, np.float64).view(np.float32)
        _pack(xyz, for_kernel(self.height), for_kernel(self.values), rows, out)
        return out

    @staticmethod
    def unpacked(rows: Array) -> "Points":
        return Points(rows[:, :6].copy().view(np.float64), rows[:, 7:], rows[:, 6].copy())


@dataclass(frozen=True)
class Margin:
    """What adjacent tiles add: `points` within reach, and (n, 3) `ground` for the terrain."""

    points: Sequence[Points] = ()
    ground: Array = field(default_factory=lambda: np.empty((0, 3)))


class LocalRule(Protocol):
    """Gives each point a result that depends only on the points within `reach` metres of it."""

    @property
    def reach(self) -> float: ...

    @property
    def voxel(self) -> float | None:
        """The edge in metres of the finest voxels that it works on, if any."""
        ...

    @property
    def needs_height(self) -> bool: ...

    def prepare(self, pieces: Iterable[Points]) -> Callable[[Points], Array]:
        """Take in part of a cloud; return what gives a row of results for each of its points."""
        ...


@non_allocating_kernel
def _pack(xyz: Array, height: Array, values: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for c in range(6):
            out[i, c] = xyz[row, c]
        out[i, 6] = height[row]
        for c in range(values.shape[1]):
            out[i, np.uint64(7 + c)] = values[row, c]
