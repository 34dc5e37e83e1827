"""A cloud too large for memory, sorted into regions on disk and decided a region at a time.

Each region has a margin as wide as the rule's reach, so its points see what they would in the whole
cloud. The terrain is worked out for a few at a time, so nothing in memory grows with the cloud.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from threading import Lock

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import Result, map_threads
from ucrg.core.points import Points
from ucrg.core.rule import Decider, LocalRule
from ucrg.engine.thinned import Piece
from ucrg.engine.tiles import Margin
from ucrg.geometry.heights import terrain_of, with_height
from ucrg.geometry.regions import Regions, near, within_boxes
from ucrg.geometry.terrain import Terrain
from ucrg.io.scratch import ColumnFiles

Results = Callable[[Decider, Points], Mapping[str, Array]]
"""Decides a batch, and gives the columns that are to be kept of that."""
Describer = Callable[[Iterable[Points], Points], Array]
"""From the pieces of a cloud, and n of its points with their heights, gives (F, n) features."""


class SpilledCloud:
    """`add` the pieces, `decide`, and then take the `next_results` of each in the same order."""

    def __init__(self, folder: Path, regions: Regions, rule: LocalRule, margin: Margin) -> None:
        self._regions, self._rule, self._outer_ground = regions, rule, margin.ground
        self._own, self._near, self._low, self._ground, self._results, self._places = (
            ColumnFiles(folder / name)
            for name in ("own", "near", "low", "ground", "results", "places")
        )
        self._shares: deque[tuple[int, dict[int, int]]] = deque()
        """For each piece, its number of points, and how many rows it gave to each region."""
        for points in margin.points:
            for region, rows in regions.members(points.coordinates, rule.reach):
                self._near.append(region, _counted(points, rule).columns, rows)

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self._add(piece)

    def _add(self, piece: Piece) -> None:
        points = _counted(piece.points, self._rule)
        home, columns = self._regions.of(points.coordinates), points.columns
        places, shares = np.empty(len(points), np.int32), dict[int, int]()
        for region, rows in self._regions.members(points.coordinates, self._rule.reach):
            inside, first = home.take(rows) == region, sum(shares.values())
            self._near.append(region, columns, rows[~inside])
            if len(rows := rows[inside]):
                self._own.append(region, columns, rows)
                places[rows], shares[region] = np.arange(first, first + len(rows)), len(rows)
        places = places if piece.standing_for is None else places.take(piece.standing_for)
        self._places.append(0, {"places": places})
        self._shares.append((len(places), shares))
        for region, rows in self._regions.members(piece.ground):
            self._low.append(region, {"xyz": piece.ground}, rows)

    def describe(self, wanted: Points, describe: Describer) -> Array:
        """In place of deciding: what `describe` gives for some of the points that were added."""
        members = dict(self._regions.members(wanted.coordinates))

        def described(region: int, terrain: Callable[[], Terrain]) -> Array:
            points = with_height(wanted.take(members[region]), terrain)
            return describe(self._context(region), points)

        order = np.argsort(np.concatenate([*members.values()]))
        return np.hstack(self._map(described, [*members])).take(order, axis=1)

    def decide(self, results: Results) -> None:
        self._map(partial(self._decide, results), self._own.tables)

    def next_results(self) -> dict[str, Array]:
        """A region's results are in the cloud's order, so a piece takes the next few of each."""
        count, shares = self._shares.popleft()
        places = self._places.next(0, count)["places"]
        parts = [self._results.next(region, share) for region, share in shares.items()]
        return {n: np.concatenate([own[n] for own in parts]).take(places, 0) for n in parts[0]}

    def _context(self, region: int) -> Iterator[Points]:
        return map(Points.of_columns, chain(self._own.all(region), self._near.all(region)))

    def _map(
        self, work: Callable[[int, Callable[[], Terrain]], Result], regions: list[int]
    ) -> list[Result]:
        """Two regions at a time, since taking one in keeps only one core busy."""
        if self._rule.needs_height:
            map_threads(self._save_ground, {*self._own.tables, *self._low.tables}, limit=4)
        lock, runs = Lock(), self._sharing_terrain()
        fits = {run: cache(partial(self._fitted_terrain, run)) for run in runs}
        waiting = {region: fits[runs[region]] for region in regions}
        fits.clear()  # So that a terrain is freed with its last region.

        def terrain(fit: Callable[[], Terrain]) -> Terrain:
            with lock:
                return fit()

        return map_threads(lambda r: work(r, partial(terrain, waiting.pop(r))), regions, limit=2)

    def _sharing_terrain(self) -> list[range]:
        """For each region, those that share its terrain, since a terrain's margin is wide. They lie
        together, and have no more low points than a region has points."""
        regions, runs = range(self._regions.count), list[range]()
        most = max(map(self._own.count, regions))
        while (first := len(runs)) < len(regions):
            totals = np.cumsum([self._ground.count(region) for region in regions[first:]])
            run = range(first, first + max(int((totals <= most).sum()), 1))
            runs += [run] * len(run)
        return runs

    def _save_ground(self, region: int) -> None:
        pieces = chain(self._low.all(region), self._own.all(region, ["xyz"]))
        self._ground.append(region, {"xyz": terrain_of(own["xyz"] for own in pieces).low_points()})

    def _fitted_terrain(self, run: range) -> Terrain:
        boxes, margin = self._regions.boxes, self._rule.reach + Terrain.REACH
        own = [boxes[region] for region in run]
        others = sorted({other for box in own for other in near(boxes, box, margin)})
        lowest = (piece["xyz"] for other in others for piece in self._ground.all(other))
        pieces = chain([self._outer_ground], lowest)
        terrain = terrain_of(xyz[within_boxes(xyz, own, margin)] for xyz in pieces)
        terrain.fit()
        return terrain

    def _decide(self, results: Results, region: int, terrain: Callable[[], Terrain]) -> None:
        heights: list[Array | None] = []

        def in_context(points: Points) -> Points:
            points = with_height(points, terrain) if self._rule.needs_height else points
            heights.append(points.height)
            return points

        context = map(in_context, self._context(region))
        decide = self._rule.prepare(context)
        for _ in context:  # A rule with no reach takes none in.
            pass
        for columns, height in zip(self._own.all(region), heights, strict=False):
            points = replace(Points.of_columns(columns), height=height)
            self._results.append(region, results(decide, points))
        self._own.drop(region)
        self._near.drop(region)


def _counted(points: Points, rule: LocalRule) -> Points:
    """So that thinned points and others have the same columns."""
    return replace(points, counts=points.point_counts()) if rule.grain else points
