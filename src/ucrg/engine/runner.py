"""Running a rule that looks at surroundings over a cloud of any size, in any point order."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from ucrg.align.heights import Heights
from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, finite
from ucrg.core.kernels import ahead
from ucrg.core.points import LocalRule, Margin, Points
from ucrg.engine.spilling import SpilledCloud
from ucrg.geometry.regions import SAMPLED, Regions
from ucrg.io.base import Chunk

REGION_POINTS, REGION_VALUES = 2_000_000, 32_000_000

Stream = Iterable[tuple[Chunk, Array, Array]]
"""Each chunk of a cloud with its (N, 3) coordinates and (N, C) values."""

_Pieces = Iterable[tuple[Chunk, Points]]


@dataclass(frozen=True)
class Streamer:
    """One cloud under one rule, which holds `width` numbers for each point.

    A small cloud is held in memory, and a large one is sorted into regions in the folder
    `scratch`. `advance` is told of points as their results are found.
    """

    scan: Scan
    noise: Noise
    rule: LocalRule
    width: int
    heights: Heights
    margin: Margin
    scratch: Path
    size: int
    advance: Callable[[int], None]

    def results(self, stream: Stream) -> Iterator[tuple[Chunk, Array]]:
        """Each chunk of the cloud with its rows of results."""
        pieces = ((c, Points(xyz, values, self.heights.stated(c))) for c, xyz, values in stream)
        limit = min(REGION_POINTS, REGION_VALUES // max(self.width, 1))
        if self.scan.file.count <= limit:
            return self._in_memory(list(pieces))
        return self._on_disk(pieces, limit)

    def _decided(
        self, decide: Callable[[Points], Array], pieces: _Pieces
    ) -> Iterator[tuple[Chunk, Array]]:
        for chunk, points in pieces:
            yield chunk, decide(points)
            self.advance(len(points))

    def _in_memory(self, pieces: list[tuple[Chunk, Points]]) -> Iterator[tuple[Chunk, Array]]:
        def grounded(points: Points) -> Points:
            return replace(points, height=self.heights.settled(points.xyz, points.height))

        for xyz in (self.margin.ground, *(points.xyz for _, points in pieces)):
            self.heights.see(xyz)
        pieces = [(chunk, grounded(points)) for chunk, points in pieces]
        everything = chain((points for _, points in pieces), map(grounded, self.margin.points))
        return self._decided(self.rule.prepare(everything), pieces)

    def _on_disk(self, pieces: _Pieces, limit: int) -> Iterator[tuple[Chunk, Array]]:
        file = self.scan.file
        self.scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder, file.unpacked(Path(folder)):
            cloud = SpilledCloud(Path(folder), self._regions(limit), self.rule, self.margin)
            with ahead(pieces) as prefetched:
                for _, points in prefetched:
                    cloud.add(points)
            cloud.decide(self.advance)
            merged = (
                (chunk, cloud.next_results(self.noise.hide(chunk, self.scan.xyz(chunk))))
                for chunk in file.chunks(self.size)
            )
            with ahead(merged) as prefetched:
                yield from prefetched

    def _regions(self, limit: int) -> Regions:
        """Of about `limit` points each, from the same sample at any chunk size."""
        step, sample, seen = self.scan.file.count // SAMPLED + 1, [], 0
        for chunk in self.scan.file.chunks(self.size):
            rows = np.arange(-seen % step, len(chunk), step)
            sample.append(self.scan.xyz_at(chunk, rows[~self.noise.mask(chunk)[rows]]))
            seen += len(chunk)
        return Regions(finite(np.concatenate(sample)), limit / step, narrowest=self.rule.reach / 2)
