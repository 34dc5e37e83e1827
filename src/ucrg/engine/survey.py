"""Taking many clouds through one job: check headers, keep finished work, and outlast bad files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ucrg._version import __version__
from ucrg.align.heights import Heights
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.points import LocalRule, Margin
from ucrg.core.progress import Progress
from ucrg.engine.buffers import Overlap, find_overlaps, owned_hashes
from ucrg.engine.folder import OutputFolder
from ucrg.engine.ledger import digest, stamp
from ucrg.engine.runner import Stream
from ucrg.engine.tiles import (
    TileEdge,
    adjacent,
    bounding_box,
    margin_around,
    patches,
    swallows_another,
)
from ucrg.engine.workers import Placement, Workers
from ucrg.evaluate.summary import CloudResult, Outcome
from ucrg.io.atomic import replacing

Result = TypeVar("Result")

_SMALL_CLOUD = 1_000_000


def _ignore_progress(points: int) -> None:
    """Progress in a worker is counted when its cloud is done."""


@dataclass(frozen=True)
class Task:
    """One cloud's share of a job.

    Attributes:
        inputs: A digest of all that the output depends on.
        footprint: In a tiled survey, the (P, 2, 2) boxes that the tile covers.
        neighbours: The footprint of each tile that is near enough to affect this one.
        overlaps: Where it may share points with other clouds that are scored.
    """

    cloud: Path
    output: Path
    folder: OutputFolder
    inputs: str = ""
    footprint: Array | None = None
    neighbours: Mapping[Path, Array] = field(default_factory=dict)
    overlaps: Sequence[Overlap] = ()
    advance: Callable[[int], None] = _ignore_progress

    def scratch_file(self, cloud: Path, suffix: str) -> Path:
        return self.folder.scratch / f"{digest(str(cloud))}.{suffix}"

    def margin(self, reach: float) -> Margin:
        if self.footprint is None:
            return Margin()
        edges = [TileEdge(self.scratch_file(cloud, "rim")) for cloud in self.neighbours]
        return margin_around(self.footprint, edges, reach)

    def claimed(self) -> dict[Path, Array]:
        """The positions that each overlapping cloud scores itself. One that failed has none."""
        files = {o.other: self.scratch_file(o.other, "npy") for o in self.overlaps}
        return {cloud: np.load(file) for cloud, file in files.items() if file.exists()}


class Job(ABC):
    """What is done to each cloud. It is sent to workers, so it holds no open file."""

    @property
    @abstractmethod
    def rule(self) -> LocalRule: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Of the model and the settings."""

    @abstractmethod
    def files_of(self, cloud: Path) -> Iterable[Path]: ...

    @abstractmethod
    def check(self, task: Task) -> Scan:
        """Find the faults that headers can show."""

    @abstractmethod
    def stream(self, task: Task) -> tuple[Stream, Heights]:
        """The values that the rule takes in, for a neighbour's margin."""

    @abstractmethod
    def run(self, task: Task, draft: Path) -> CloudResult:
        """Write the output as the file `draft`."""

    def scored_positions(self, scan: Scan) -> Iterator[Array] | None:
        """The coordinates of the cloud's labelled points, if the job may score it."""
        return None


class Survey:
    """A job over the clouds of `outputs`, which lie in `folder`."""

    def __init__(
        self,
        job: Job,
        outputs: Mapping[Path, Path],
        folder: OutputFolder,
        tiled: bool,
        progress: Progress,
    ) -> None:
        self._job, self._folder, self._tiled, self._progress = job, folder, tiled, progress
        self._tasks = {cloud: Task(cloud, output, folder) for cloud, output in outputs.items()}
        self._points: dict[Path, int] = {}
        self._failures: dict[Path, str] = {}

    def run(self, where: Placement, task_name: str) -> Outcome:
        with Workers(where, self._job, self._progress) as self._workers:
            self._plan()
            results = self._run(where, task_name)
        return Outcome(
            clouds=[results[cloud] for cloud in self._tasks if cloud in results],
            failures={str(c): self._failures[c] for c in self._tasks if c in self._failures},
        )

    def _plan(self) -> None:
        """Check each cloud's header, and find which clouds affect one another."""
        rule, several = self._job.rule, len(self._tasks) > 1
        with_margins = several and self._tiled and bool(rule.reach or rule.needs_height)
        self._progress.begin("Checking headers")
        checked = dict(self._map(partial(_check, with_margins, several), list(self._tasks)))
        self._points = {cloud: checked[cloud][0] for cloud in self._tasks if cloud in checked}
        boxes = {c: box for c in self._points if (box := checked[c][1]) is not None}

        footprints = {cloud: box[None] for cloud, box in boxes.items()}
        if self._tiled:
            footprints |= self._map(_patches, swallows_another(boxes))
        if with_margins:
            for cloud, near in adjacent(footprints, rule.reach).items():
                neighbours = {other: footprints[other] for other in near}
                self._change(cloud, footprint=footprints[cloud], neighbours=neighbours)
        scored = {cloud: _enclosing(own) for cloud, own in footprints.items() if checked[cloud][2]}
        for cloud, overlaps in find_overlaps(scored, self._tiled).items():
            self._change(cloud, overlaps=overlaps)

    def _run(self, where: Placement, task_name: str) -> dict[Path, CloudResult]:
        job = __version__, self._job.fingerprint
        stamps = {cloud: stamp(self._job.files_of(cloud)) for cloud in self._points}

        def inputs(task: Task) -> str:
            """A neighbour that has failed lends nothing, so it is no input."""
            others = (*task.neighbours, *(overlap.other for overlap in task.overlaps))
            lent = [stamps[other] for other in others if other not in self._failures]
            return digest(job, stamps[task.cloud], lent)

        results, due = {}, []
        for task in map(self._tasks.__getitem__, stamps):
            if result := self._folder.ledger.finished(task.output, inputs(task)):
                paths = {"cloud": str(task.cloud), "output": str(task.output)}
                results[task.cloud] = result.updated(kept=True, **paths)
            else:
                due.append(task)

        self._prepare("Reading tile edges", _write_edge, (c for t in due for c in t.neighbours))
        overlapping = (overlap.other for task in due for overlap in task.overlaps)
        self._prepare("Finding points that tiles share", _write_claims, overlapping)
        clouds = [task.cloud for task in due if task.cloud not in self._failures]
        advance = self._progress.advance if where.is_here else _ignore_progress
        for cloud in clouds:
            self._change(cloud, inputs=inputs(self._tasks[cloud]), advance=advance)
        self._progress.begin(task_name, sum(self._points[cloud] for cloud in clouds))
        for cloud, result in self._map(_run, clouds):
            results[cloud] = result
            self._progress.advance(0 if where.is_here else result.points)
        return results

    def _prepare(
        self, task_name: str, work: Callable[[Job, Task], None], clouds: Iterable[Path]
    ) -> None:
        if needed := [cloud for cloud in dict.fromkeys(clouds) if cloud not in self._failures]:
            self._progress.begin(task_name, sum(self._points[cloud] for cloud in needed))
            for cloud, _ in self._map(work, needed):
                self._progress.advance(self._points[cloud])

    def _change(self, cloud: Path, **changes: Any) -> None:
        self._tasks[cloud] = replace(self._tasks[cloud], **changes)

    def _map(
        self, work: Callable[[Job, Task], Result], clouds: Sequence[Path]
    ) -> Iterator[tuple[Path, Result]]:
        small = bool(self._points) and max(self._points.values()) <= _SMALL_CLOUD
        for task, result in self._workers.map(work, [self._tasks[c] for c in clouds], small):
            if not isinstance(result, UcrgError):
                yield task.cloud, result
                continue
            named = str(result).startswith(str(task.cloud))
            message = str(result) if named else f"{task.cloud}: {result}"
            if task.output.exists():
                message += f" ({task.output} is from an earlier run.)"
            self._failures[task.cloud] = message
            self._progress.failed(message)


def _enclosing(boxes: Array) -> Array:
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _check(
    with_margins: bool, several: bool, job: Job, task: Task
) -> tuple[int, Array | None, bool]:
    """The cloud's number of points, its box if that will be needed, and whether it is scored."""
    scan = job.check(task)
    scored = several and job.scored_positions(scan) is not None
    return scan.file.count, bounding_box(scan) if with_margins or scored else None, scored


def _patches(job: Job, task: Task) -> Array:
    return patches(job.check(task))


def _write_edge(job: Job, task: Task) -> None:
    boxes = np.concatenate(list(task.neighbours.values()))
    TileEdge(task.scratch_file(task.cloud, "rim")).write(*job.stream(task), boxes, job.rule.reach)


def _write_claims(job: Job, task: Task) -> None:
    positions = job.scored_positions(job.check(task)) or ()
    hashes = np.sort(np.concatenate([owned_hashes(xyz, task.overlaps) for xyz in positions]))
    with replacing(task.scratch_file(task.cloud, "npy"), durable=False) as out:
        np.save(out, hashes)


def _run(job: Job, task: Task) -> CloudResult:
    draft = task.folder.draft(task.output)
    result = job.run(task, draft)
    result = result.updated(fingerprint=task.inputs)
    task.folder.ledger.publish(draft, task.output, task.inputs, result)
    return result
