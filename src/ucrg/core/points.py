"""Points with values attached, for rules that look at each point's surroundings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ucrg.core.arrays import Array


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

    def packed(self) -> Array:
        """A row of 32-bit words for each point, for a scratch file."""
        xyz = np.ascontiguousarray(self.xyz).view(np.float32)
        return np.concatenate([xyz, self.height[:, None], self.values], axis=1)

    @staticmethod
    def unpacked(rows: Array) -> "Points":
        return Points(rows[:, :6].copy().view(np.float64), rows[:, 7:], rows[:, 6].copy())


class LocalRule(Protocol):
    """Gives each point a result that depends only on the points within `reach` metres of it."""

    @property
    def reach(self) -> float: ...

    @property
    def needs_height(self) -> bool: ...

    def among(self, pieces: Iterable[Points]) -> Callable[[Points], Array]:
        """Take in part of a cloud; return what gives a row of results for each of its points."""
        ...
