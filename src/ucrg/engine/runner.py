"""Running a rule over one cloud of any size, in any point order."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ucrg.align.reader import CloudReader
from ucrg.core.arrays import Array, finite, has_position
from ucrg.core.decision import Decision
from ucrg.core.kernels import ahead
from ucrg.core.points import Points
from ucrg.core.rule import Decider, LocalRule
from ucrg.engine.job import Task
from ucrg.engine.spilling import Describer, SpilledCloud
from ucrg.engine.thinned import Piece, ThinnedCloud
from ucrg.geometry.heights import terrain_of, with_height
from ucrg.geometry.regions import SAMPLED, Regions
from ucrg.io.base import CHUNK, Chunk

REGION_POINTS, REGION_VALUES = 700_000, 16_000_000
_SLACK = 1.02  # A cut is never quite exact.

Decided = Iterator[tuple[Chunk, Decision, Array]]
"""Each chunk of a cloud, with its decision and the sources' (M, N) votes."""


@dataclass(frozen=True)
class Runner:
    """A small cloud is held in memory, and a large one is sorted into regions on disk.

    Attributes:
        width: About how many numbers the rule holds for each point.
        keep_scores: Whether the decisions must have their `scores`, which take scratch space.
    """

    reader: CloudReader
    rule: LocalRule
    width: int
    task: Task
    size: int = CHUNK
    keep_scores: bool = True

    def decisions(self) -> Decided:
        batches, rule = self.reader.batches(self.size, scratch=self.task.scratch), self.rule
        if not (rule.reach or rule.needs_height):
            decide = rule.prepare(())
        elif self.reader.scan.file.count > self._limit:
            yield from self._on_disk(batches)
            return
        else:
            batches, decide = self._in_memory(list(batches))
        with ahead(batches) as read:
            for chunk, points in read:
                yield chunk, decide(points), points.votes
                self.task.advance(len(points))

    def described(self, rows: Array, describe: Describer) -> tuple[Array, Array, Points, Array]:
        """Of the rising `rows`, those that are no noise: with their coordinates as the file has
        them, their points, and their (F, n) features in the whole cloud."""
        kept, positions, parts, first = [], [], [], 0

        def noting(batches: Iterator[tuple[Chunk, Points]]) -> Iterator[Points]:
            nonlocal first
            for chunk, points in batches:
                own = rows[slice(*np.searchsorted(rows, [first, first + len(chunk)]))] - first
                own = own[has_position(points.coordinates[own])]
                kept.append(own + first)
                positions.append(chunk.at(own, self.reader.scan.axes))
                parts.append(points.take(own))
                first += len(chunk)
                self.task.advance(len(chunk))
                yield points

        pieces = noting(self.reader.batches(self.size, scratch=self.task.scratch))
        if self.reader.scan.file.count > self._limit:
            with self._spilled(pieces) as cloud:
                features = cloud.describe(wanted := Points.join(parts), describe)
        else:
            whole, margin = list(pieces), self.task.margin(self.rule.reach)
            xyz = [margin.ground, *(points.coordinates for points in whole)]
            wanted = with_height(Points.join(parts), lambda: terrain_of(xyz))
            features = describe([*whole, *margin.points], wanted)
        return np.concatenate(kept), np.concatenate(positions), wanted, features

    @property
    def _limit(self) -> int:
        return min(REGION_POINTS, REGION_VALUES // self.width)

    def _in_memory(
        self, batches: list[tuple[Chunk, Points]]
    ) -> tuple[Iterator[tuple[Chunk, Points]], Decider]:
        margin = self.task.margin(self.rule.reach)
        context = [*(points for _, points in batches), *margin.points]
        if self.rule.needs_height:
            xyz = [margin.ground, *(points.coordinates for _, points in batches)]
            terrain = cache(lambda: terrain_of(xyz))
            context = [with_height(points, terrain) for points in context]
        chunks = (chunk for chunk, _ in batches)
        return zip(chunks, context, strict=False), self.rule.prepare(context)

    @contextmanager
    def _spilled(self, chunks: Iterable[Points]) -> Iterator[SpilledCloud]:
        margin, scratch = self.task.margin(self.rule.reach), self.task.scratch
        scratch.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=scratch) as name,
            self.reader.scan.file.unpacked(Path(name)),
        ):
            with ahead(chunks) as read:
                regions, pieces = self._planned(read, Path(name))
                cloud = SpilledCloud(Path(name), regions, self.rule, margin)
                cloud.add(pieces)
            yield cloud

    def _on_disk(self, batches: Iterator[tuple[Chunk, Points]]) -> Decided:
        with self._spilled(points for _, points in batches) as cloud:
            cloud.decide(self._results)
            results = ((c, cloud.next_results()) for c in self.reader.scan.file.chunks(self.size))
            with ahead(results) as merged:
                for chunk, columns in merged:
                    votes = np.ascontiguousarray(columns.pop("votes").T)
                    yield chunk, Decision(**columns), votes

    def _results(self, decide: Decider, points: Points) -> Mapping[str, Array]:
        columns = decide(points).columns
        self.task.advance(int(points.point_counts().sum()))
        scores = columns["scores"] if self.keep_scores else columns["scores"][:, :0]
        return columns | {"scores": scores, "votes": points.votes.T}

    def _planned(self, chunks: Iterable[Points], folder: Path) -> tuple[Regions, Iterable[Piece]]:
        """Regions that fit in memory, and the pieces to be sorted into them."""
        count = self.reader.scan.file.count
        if self.rule.grain:
            thinned = ThinnedCloud(folder, chunks, self.rule.grain, count)
            return self._regions(thinned.sample, thinned.step), thinned.pieces()
        step = count // SAMPLED + 1
        return self._regions(self._sample(step), step), map(Piece, chunks)

    def _regions(self, sample: Array, step: int) -> Regions:
        """An even number, since they are decided two at a time."""
        pairs = max(math.ceil(len(sample) * step / (2 * self._limit)), 1)
        return Regions(sample, _SLACK * len(sample) / (2 * pairs), self.rule.reach / 2)

    def _sample(self, step: int) -> Array:
        """The coordinates of one point in every `step`, which are the same at any chunk size."""
        scan, noise, sample, seen = self.reader.scan, self.reader.noise, [], 0
        for chunk in scan.file.chunks(self.size):
            rows = np.arange(-seen % step, len(chunk), step)
            sample.append(scan.xyz_at(chunk, rows[~noise.mask(chunk)[rows]]))
            seen += len(chunk)
        return finite(np.concatenate(sample))
