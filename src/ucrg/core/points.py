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
        """One record per point, for a scratch file."""
        layout = [("xyz", "f8", 3), ("height", "f4"), ("values", "f4", (self.values.shape[1],))]
        records = np.empty(len(self), layout)
        records["xyz"], records["height"], records["values"] = self.xyz, self.height, self.values
        return records

    @staticmethod
    def unpacked(records: Array) -> "Points":
        return Points(
            *(np.ascontiguousarray(records[name]) for name in ("xyz", "values", "height"))
        )


class LocalRule(Protocol):
    """Gives each point a result that depends only on the points within `reach` metres of it."""

    @property
    def reach(self) -> float: ...

    @property
    def needs_height(self) -> bool: ...

    def among(self, pieces: Iterable[Points]) -> Callable[[Points], Array]:
        """Take in part of a cloud; return what gives a row of results for each of its points."""
        ...
