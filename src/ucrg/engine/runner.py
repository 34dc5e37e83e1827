"""Running a rule over one cloud of any size, in any point order."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ucrg.align.reader import CloudReader
from ucrg.core.arrays import Array, finite
from ucrg.core.decision import Decision
from ucrg.core.kernels import ahead
from ucrg.core.points import Points
from ucrg.core.rule import Decider, LocalRule
from ucrg.engine.job import Task
from ucrg.engine.spilling import SpilledCloud
from ucrg.geometry.heights import terrain_of, with_height
from ucrg.geometry.regions import SAMPLED, Regions
from ucrg.io.base import CHUNK, Chunk

REGION_POINTS, REGION_VALUES = 2_000_000, 32_000_000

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
        batches, rule = self.reader.batches(self.size), self.rule
        limit = min(REGION_POINTS, REGION_VALUES // self.width)
        if not (rule.reach or rule.needs_height):
            decide = rule.prepare(())
        elif self.reader.scan.file.count > limit:
            yield from self._on_disk(batches, limit)
            return
        else:
            batches, decide = self._in_memory(list(batches))
        for chunk, points in batches:
            yield chunk, decide(points), points.votes
            self.task.advance(len(points))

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

    def _on_disk(self, batches: Iterator[tuple[Chunk, Points]], limit: int) -> Decided:
        scan, noise = self.reader.scan, self.reader.noise
        margin, scratch = self.task.margin(self.rule.reach), self.task.scratch
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as name, scan.file.unpacked(Path(name)):
            cloud = SpilledCloud(Path(name), self._regions(limit), self.rule, margin)
            with ahead(batches) as prefetched:
                for _, points in prefetched:
                    cloud.add(points)
            cloud.decide(self._results)
            chunks = scan.file.chunks(self.size)
            results = ((c, cloud.next_results(noise.hide(c, scan.xyz(c)))) for c in chunks)
            with ahead(results) as merged:
                for chunk, columns in merged:
                    votes = np.ascontiguousarray(columns.pop("votes").T)
                    yield chunk, Decision(**columns), votes

    def _results(self, decide: Decider, points: Points) -> Mapping[str, Array]:
        columns = {name: own for name, own in vars(decide(points)).items() if own is not None}
        self.task.advance(len(points))
        scores = columns["scores"] if self.keep_scores else columns["scores"][:, :0]
        return columns | {"scores": scores, "votes": points.votes.T}

    def _regions(self, limit: int) -> Regions:
        """Of about `limit` points each, from the same sample at any chunk size."""
        scan, noise = self.reader.scan, self.reader.noise
        step, sample, seen = scan.file.count // SAMPLED + 1, [], 0
        for chunk in scan.file.chunks(self.size):
            rows = np.arange(-seen % step, len(chunk), step)
            sample.append(scan.xyz_at(chunk, rows[~noise.mask(chunk)[rows]]))
            seen += len(chunk)
        return Regions(finite(np.concatenate(sample)), limit / step, narrowest=self.rule.reach / 2)
