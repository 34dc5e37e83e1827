"""Thinning a dense cloud as it is read, for a rule that would thin it anyway."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array, finite
from ucrg.core.points import Points
from ucrg.geometry.regions import SAMPLED
from ucrg.geometry.terrain import Terrain
from ucrg.geometry.thinning import thinned
from ucrg.io.scratch import ColumnFiles


@dataclass(frozen=True)
class Piece:
    """A chunk's points or, if it was thinned, their representatives.

    Attributes:
        standing_for: (N,) which of them stands for each of the chunk's points.
        ground: (n, 3) what the terrain needs of those that were left out.
    """

    points: Points
    standing_for: Array | None = None
    ground: Array = field(default_factory=lambda: np.empty((0, 3)))


class ThinnedCloud:
    """The thinned chunks wait on disk, since regions are planned by how many points are left.

    Attributes:
        sample: The coordinates of one in every `step` of those.
    """

    def __init__(self, folder: Path, chunks: Iterable[Points], grain: float, count: int) -> None:
        self._tables = [ColumnFiles(folder / name) for name in ("thinned", "standing", "lowest")]
        self._sizes: list[tuple[int, ...]] = []
        self.step, sample, seen = count // SAMPLED + 1, [], 0
        for number, chunk in enumerate(chunks):
            points, standing_for = thinned(chunk, grain)
            ground = Terrain.under(chunk.coordinates).low_points()
            parts = points.columns, {"rows": standing_for}, {"xyz": ground}
            for tables, columns in zip(self._tables, parts, strict=True):
                tables.append(number, columns)
            self._sizes.append((len(points), len(chunk), len(ground)))
            sample.append(points.coordinates[-seen % self.step :: self.step].copy())
            seen += len(points)
        self.sample = finite(np.concatenate(sample))

    def pieces(self) -> Iterator[Piece]:
        for number, sizes in enumerate(self._sizes):
            points, standing, ground = (
                tables.next(number, size) if size else {"xyz": np.empty((0, 3))}
                for tables, size in zip(self._tables, sizes, strict=True)
            )
            for tables in self._tables:
                tables.drop(number)
            yield Piece(Points.of_columns(points), standing["rows"], ground["xyz"])
