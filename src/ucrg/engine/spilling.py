"""A cloud too large for memory, sorted into regions on disk and decided a region at a time.

Each region has a margin as wide as the rule's reach, so its points see what they would in the whole
cloud. Each also works out its own terrain, so nothing in memory grows with the cloud.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import map_threads
from ucrg.core.points import Points
from ucrg.core.rule import Decider, LocalRule
from ucrg.engine.scratch import RegionFiles, to_columns, to_records
from ucrg.engine.tiles import Margin
from ucrg.geometry.heights import terrain_of, with_height
from ucrg.geometry.regions import Regions, near, within_boxes
from ucrg.geometry.terrain import Terrain

Results = Callable[[Decider, Points], Mapping[str, Array]]
"""Decides a batch, and gives the columns that are to be kept of that."""
Describer = Callable[[Iterable[Points], Points], Array]
"""From the pieces of a cloud, and n of its points with their heights, gives (F, n) features."""


class SpilledCloud:
    """`add` every point, `decide`, and then take the `next_results` in the same order."""

    def __init__(self, folder: Path, regions: Regions, rule: LocalRule, margin: Margin) -> None:
        self._regions, self._rule, self._outer_ground = regions, rule, margin.ground
        self._own, self._near, self._ground, self._results = (
            RegionFiles(folder / name) for name in ("own", "near", "ground", "results")
        )
        for points in margin.points:
            records = to_records(points.columns)
            for region, rows in regions.members(points.coordinates, rule.reach):
                self._near.append(region, records.take(rows))

    def add(self, points: Points) -> None:
        home, records = self._regions.of(points.coordinates), to_records(points.columns)
        for region, rows in self._regions.members(points.coordinates, self._rule.reach):
            inside = home.take(rows) == region
            self._own.append(region, records.take(rows[inside]))
            self._near.append(region, records.take(rows[~inside]))

    def describe(self, wanted: Points, describe: Describer) -> Array:
        """In place of deciding: what `describe` gives for some of the points that were added."""
        self._save_grounds()

        def described(member: tuple[int, Array]) -> Array:
            region, rows = member
            records = chain(self._own.all(region), self._near.all(region))
            context = (Points.of_columns(to_columns(own)) for own in records)
            terrain = partial(self._terrain_around, region)
            return describe(context, with_height(wanted.take(rows), terrain))

        members = list(self._regions.members(wanted.coordinates))
        order = np.argsort(np.concatenate([rows for _, rows in members]))
        return np.hstack(map_threads(described, members, limit=2)).take(order, axis=1)

    def decide(self, results: Results) -> None:
        self._save_grounds()
        # Two at a time, since taking a region in keeps only one core busy.
        map_threads(partial(self._decide, results), self._own.regions, limit=2)

    def next_results(self, xyz: Array) -> dict[str, Array]:
        """A region's results are in the cloud's order, so the points take the next few of each."""
        merged = np.empty(len(xyz), self._results.record)
        for region, rows in self._regions.members(xyz):
            merged.put(rows, self._results.next(region, len(rows)))
        return to_columns(merged)

    def _save_grounds(self) -> None:
        if self._rule.needs_height:
            map_threads(self._save_ground, self._own.regions, limit=4)

    def _save_ground(self, region: int) -> None:
        terrain = terrain_of(records["xyz"] for records in self._own.all(region))
        self._ground.append(region, terrain.low_points())

    def _terrain_around(self, region: int) -> Terrain:
        boxes, margin = self._regions.boxes, self._rule.reach + Terrain.REACH
        lowest = (self._ground.all(other) for other in near(boxes, boxes[region], margin))
        pieces = chain([self._outer_ground], *lowest)
        return terrain_of(xyz[within_boxes(xyz, boxes[region], margin)] for xyz in pieces)

    def _decide(self, results: Results, region: int) -> None:
        terrain = cache(partial(self._terrain_around, region))
        heights: list[Array | None] = []

        def in_context(records: Array) -> Points:
            points = Points.of_columns(to_columns(records))
            points = with_height(points, terrain) if self._rule.needs_height else points
            heights.append(points.height)
            return points

        context = map(in_context, chain(self._own.all(region), self._near.all(region)))
        decide = self._rule.prepare(context)
        for _ in context:  # A rule with no reach takes none in.
            pass
        for records, height in zip(self._own.all(region), heights, strict=False):
            points = replace(Points.of_columns(to_columns(records)), height=height)
            self._results.append(region, to_records(results(decide, points)))
        self._own.drop(region)
        self._near.drop(region)
