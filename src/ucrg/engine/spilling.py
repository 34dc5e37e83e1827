"""A cloud too large for memory, sorted into regions on disk and decided a region at a time.

Each region has a margin as wide as the rule's reach, so its points see what they would in the whole
cloud. Each also works out its own terrain, so nothing in memory grows with the cloud.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import map_threads
from ucrg.core.points import LocalRule, Margin, Points
from ucrg.geometry.heights import fill_heights
from ucrg.geometry.regions import Regions, near, within_boxes
from ucrg.geometry.terrain import Terrain

_PIECE = 250_000


class SpilledCloud:
    """`add` every point, `decide`, and then take the `next_results` in the same order."""

    def __init__(self, folder: Path, regions: Regions, rule: LocalRule, margin: Margin) -> None:
        self._regions, self._rule, self._outer_ground = regions, rule, margin.ground
        self._own, self._near, self._ground, self._results = (
            _Spill(folder / name) for name in ("own", "near", "ground", "results")
        )
        for points in margin.points:
            for region, rows in regions.members(points.xyz, rule.reach):
                self._near.append(region, points.packed(rows))

    def add(self, points: Points) -> None:
        home = self._regions.of(points.xyz)
        for region, rows in self._regions.members(points.xyz, self._rule.reach):
            inside = home.take(rows) == region
            self._own.append(region, points.packed(rows[inside]))
            self._near.append(region, points.packed(rows[~inside]))

    def decide(self, advance: Callable[[int], None]) -> None:
        if self._rule.needs_height:
            map_threads(self._set_ground_aside, self._own.regions, limit=4)
        # Two at a time, since taking a region in keeps only one core busy.
        map_threads(partial(self._decide, advance), self._own.regions, limit=2)

    def next_results(self, xyz: Array) -> Array:
        """A region's results are in the cloud's order, so the points take the next few of each."""
        merged = np.empty(len(xyz), self._results.record)
        for region, rows in self._regions.members(xyz):
            merged[rows] = self._results.next(region, len(rows))
        return merged

    def _set_ground_aside(self, region: int) -> None:
        terrain = Terrain()
        for records in self._own.all(region):
            terrain.add(Points.unpacked(records).xyz)
        self._ground.append(region, terrain.low_points())

    def _terrain_around(self, region: int) -> Terrain:
        boxes, terrain = self._regions.boxes, Terrain()
        margin = self._rule.reach + Terrain.REACH
        lowest = (self._ground.all(other) for other in near(boxes, boxes[region], margin))
        for xyz in chain([self._outer_ground], *lowest):
            terrain.add(xyz[within_boxes(xyz, boxes[region], margin)])
        return terrain

    def _decide(self, advance: Callable[[int], None], region: int) -> None:
        terrain = cache(partial(self._terrain_around, region))
        heights: list[Array] = []

        def grounded(records: Array) -> Points:
            points = Points.unpacked(records)
            heights.append(fill_heights(points.xyz, points.height, terrain))
            return replace(points, height=heights[-1])

        pieces = map(grounded, chain(self._own.all(region), self._near.all(region)))
        decide = self._rule.prepare(pieces)
        for _ in pieces:  # A rule with no reach takes none in.
            pass
        for records, height in zip(self._own.all(region), heights, strict=False):
            self._results.append(region, decide(replace(Points.unpacked(records), height=height)))
            advance(len(records))
        self._own.drop(region)
        self._near.drop(region)


class _Spill:
    """Records in a file per region, read back in the order they were written."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._written: Counter[int] = Counter()
        self._read: Counter[int] = Counter()
        self.record: Any = None

    @property
    def regions(self) -> list[int]:
        """Those with records, the fullest first."""
        return [region for region, _ in self._written.most_common()]

    def append(self, region: int, records: Array) -> None:
        if len(records):
            self.record = np.dtype((records.dtype, records.shape[1:]))
            self._written[region] += len(records)
            with self._path(region).open("ab") as file:
                file.write(records.data)

    def all(self, region: int) -> Iterator[Array]:
        total = self._written[region]
        return (self._records(region, i, min(_PIECE, total - i)) for i in range(0, total, _PIECE))

    def next(self, region: int, count: int) -> Array:
        self._read[region] += count
        return self._records(region, self._read[region] - count, count)

    def drop(self, region: int) -> None:
        self._path(region).unlink(missing_ok=True)

    def _path(self, region: int) -> Path:
        return self._folder / str(region)

    def _records(self, region: int, first: int, count: int) -> Array:
        offset = first * self.record.itemsize
        return np.fromfile(self._path(region), self.record, count, offset=offset)
