"""Running a rule that looks at surroundings over a cloud of any size, in any point order.

A small cloud is held in memory. A large one is sorted into regions on disk, each with a margin as
wide as the rule's reach, so that every point sees just what it would see in the whole cloud.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.align.layout import field_named
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, finite
from ucrg.core.kernels import map_threads
from ucrg.core.points import LocalRule, Points
from ucrg.geometry.regions import Regions
from ucrg.geometry.terrain import Terrain
from ucrg.io.base import CHUNK, Chunk

REGION_POINTS, REGION_VALUES = 2_000_000, 32_000_000
_SAMPLED = 200_000

Stream = Iterable[tuple[Chunk, Array, Array]]
"""Each chunk of a cloud with its (N, 3) coordinates and (N, C) values."""


@dataclass(frozen=True)
class Margin:
    """What adjacent tiles add: `points` within reach, and `ground` points for the terrain."""

    points: Sequence[Points] = ()
    ground: Array = field(default_factory=lambda: np.empty((0, 3)))


class Heights:
    """Height above ground, from a field or, once it has seen all points, from the terrain."""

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


def _grounded(points: Points, terrain: Terrain | None) -> Points:
    """`points` with their heights above `terrain`, if there is one, and else as they are."""
    return replace(points, height=terrain.height(points.xyz)) if terrain else points


@dataclass(frozen=True)
class Streamer:
    """One cloud under one rule. `advance` is told of points as their results are found."""

    scan: Scan
    rule: LocalRule
    width: int
    heights: Heights
    margin: Margin
    scratch: Path
    size: int
    advance: Callable[[int], None]

    def results(self, stream: Stream) -> Iterator[tuple[Chunk, Array]]:
        """Each chunk of the cloud with its rows of results."""
        self.heights.see(self.margin.ground)
        most = min(REGION_POINTS, REGION_VALUES // max(self.width, 1))
        pieces = ((c, Points(xyz, values, self.heights.stated(c))) for c, xyz, values in stream)
        if self.scan.file.count <= most:
            return self._in_memory(list(pieces))
        step, sample, seen = self.scan.file.count // _SAMPLED + 1, [], 0
        for xyz in map(self.scan.xyz, self.scan.file.coordinate_chunks(self.size)):
            self.heights.see(xyz)
            sample.append(finite(xyz[-seen % step :: step].copy()))
            seen += len(xyz)
        if not self.rule.reach:
            terrain = self.heights.terrain
            return self._decided(
                self.rule.among(()), ((c, _grounded(p, terrain)) for c, p in pieces)
            )
        regions = Regions(np.concatenate(sample), most / step, narrowest=self.rule.reach / 2)
        return self._on_disk(regions, (points for _, points in pieces))

    def _decided(
        self, decide: Callable[[Points], Array], pieces: Iterable[tuple[Chunk, Points]]
    ) -> Iterator[tuple[Chunk, Array]]:
        for chunk, points in pieces:
            yield chunk, decide(points)
            self.advance(len(points))

    def _in_memory(self, pieces: list[tuple[Chunk, Points]]) -> Iterator[tuple[Chunk, Array]]:
        for _, points in pieces:
            self.heights.see(points.xyz)
        pieces = [(chunk, _grounded(points, self.heights.terrain)) for chunk, points in pieces]
        near = (_grounded(points, self.heights.terrain) for points in self.margin.points)
        return self._decided(self.rule.among(chain((p for _, p in pieces), near)), pieces)

    def _on_disk(self, regions: Regions, pieces: Iterable[Points]) -> Iterator[tuple[Chunk, Array]]:
        self.scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            own, near, results = (_Spill(Path(folder), name) for name in ("own", "near", "results"))
            tagged = chain(((p, True) for p in pieces), ((p, False) for p in self.margin.points))
            for points, is_own in tagged:
                records, home = points.packed(), regions.of(points.xyz)
                for region, rows in regions.members(points.xyz, self.rule.reach):
                    inside = (home[rows] == region) & is_own
                    own.append(region, records.take(rows[inside], axis=0))
                    near.append(region, records.take(rows[~inside], axis=0))

            def work(region: int) -> None:
                whole = self.heights.terrain
                terrain = whole and whole.part(regions.boxes[region], self.rule.reach)
                everything = chain(own.all(region), near.all(region))
                decide = self.rule.among(_grounded(Points.unpacked(r), terrain) for r in everything)
                for records in own.all(region):
                    results.append(region, decide(_grounded(Points.unpacked(records), terrain)))
                    self.advance(len(records))
                own.drop(region)
                near.drop(region)

            # Two at a time, since taking a region in keeps only one core busy.
            map_threads(work, range(regions.count), most=2)

            # A region's results are in the cloud's order, so each chunk takes the next few of each.
            for chunk in self.scan.file.chunks(self.size):
                merged = np.empty(len(chunk), results.record)
                for region, rows in regions.members(self.scan.xyz(chunk)):
                    merged[rows] = results.next(region, len(rows))
                yield chunk, merged


class _Spill:
    """Records in a scratch file per region, read back in the order they were written."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._written: dict[int, int] = {}
        self._read: dict[int, int] = {}
        self.record: Any = None

    def _path(self, region: int) -> Path:
        return self._folder / f"{self._name}{region}"

    def append(self, region: int, records: Array) -> None:
        if len(records):
            self.record = np.dtype((records.dtype, records.shape[1:]))
            self._written[region] = self._written.get(region, 0) + len(records)
            with self._path(region).open("ab") as file:
                file.write(records.data)

    def _records(self, region: int, first: int, count: int) -> Array:
        return np.fromfile(
            self._path(region), self.record, count, offset=first * self.record.itemsize
        )

    def all(self, region: int) -> Iterator[Array]:
        total = self._written.get(region, 0)
        return (self._records(region, i, min(CHUNK, total - i)) for i in range(0, total, CHUNK))

    def next(self, region: int, count: int) -> Array:
        first = self._read.get(region, 0)
        self._read[region] = first + count
        return self._records(region, first, count)

    def drop(self, region: int) -> None:
        self._path(region).unlink(missing_ok=True)
