"""Matching by nearest neighbour to a source that is too large for memory, a region at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from ucrg.align.matching.nearest import (
    Distances,
    Nearest,
    Overlap,
    Pieces,
    box_around,
    distinct_points,
)
from ucrg.core.arrays import Array
from ucrg.core.kernels import map_threads
from ucrg.geometry.kdtree import KDTree
from ucrg.geometry.regions import SAMPLED, Regions
from ucrg.io.scratch import ColumnFiles

REGION_POINTS = 500_000
_BLOCK = 10_000  # Points. The source's spacing is measured in blocks from all over it.


class NearestOnDisk:
    """As `Nearest`, but it finds the values of all the cloud's `queries` beforehand. `values`
    must then be given the same points in the same order, in chunks of any size.

    Args:
        scratch: Where its files go; by default, the system's temporary folder.
    """

    def __init__(
        self,
        pieces: Pieces,
        missing: float,
        measure: Callable[[KDTree], Distances],
        queries: Iterable[Array],
        scratch: Path | None,
    ) -> None:
        if scratch:
            scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="ucrg-", dir=scratch))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._whole, self._source, self._cloud, self._found = (
            ColumnFiles(folder / name) for name in ("whole", "source", "cloud", "found")
        )
        self._missing, self._box = missing, box_around(np.empty((0, 3)))
        for xyz, values in pieces:
            self._whole.append(0, {"xyz": xyz, "values": values})
            self._width = values.shape[1]
        self._regions, self.distances = self._planned(measure)
        for piece in self._whole.all(0):
            for region, rows in self._regions.members(piece["xyz"], self.distances.reach):
                self._source.append(region, piece, rows)
        self._whole.drop(0)
        for xyz in queries:
            self._box = box_around(xyz, self._box)
            for region, rows in self._regions.members(xyz):
                self._cloud.append(region, {"xyz": xyz}, rows)
        self._overlaps = map_threads(self._match, range(self._regions.count), limit=2)

    def values(self, xyz: Array) -> Array:
        values = np.empty((len(xyz), self._width), np.float32)
        for region, rows in self._regions.members(xyz) if len(xyz) else ():
            values[rows] = self._found.next(region, len(rows))["values"]
        return values

    def overlap(self) -> Overlap:
        return Overlap._make(np.sum(self._overlaps, axis=0))

    def _planned(self, measure: Callable[[KDTree], Distances]) -> tuple[Regions, Distances]:
        count = self._whole.count(0)
        step, positions = count // SAMPLED + 1, partial(self._whole.all, 0, ["xyz"])
        sample = np.concatenate([piece["xyz"][::step].copy() for piece in positions()])
        blocks, apart = Regions(sample, _BLOCK / step), count // REGION_POINTS + 1
        some = (own["xyz"][blocks.of(own["xyz"]) % apart == 0] for own in positions())
        distances = measure(KDTree(distinct_points((xyz, xyz[:, :0]) for xyz in some)[0]))
        return Regions(sample, REGION_POINTS / step, distances.reach), distances

    def _match(self, region: int) -> Overlap:
        pieces = ((own["xyz"], own["values"]) for own in self._source.all(region))
        nearest = Nearest(pieces, self._missing, lambda _: self.distances)
        for piece in self._cloud.all(region):
            self._found.append(region, {"values": nearest.values(piece["xyz"])})
        self._source.drop(region)
        self._cloud.drop(region)
        return nearest.overlap(self._box, self._regions.of(nearest.tree.points) == region)
