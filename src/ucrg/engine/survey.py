"""Mapping work over many clouds: check headers, give tiles margins, and skip bad files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ucrg._version import __version__
from ucrg.align.inputs import CloudInput
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError
from ucrg.core.progress import Progress
from ucrg.engine.buffers import find_overlaps, owned_hashes
from ucrg.engine.footprints import adjacent, bounding_box, covering_another, patches
from ucrg.engine.job import Job, Task
from ucrg.engine.ledger import digest, stamp
from ucrg.engine.tiles import write_edge
from ucrg.engine.workers import Placement, Workers
from ucrg.io.atomic import replacing

AnyJob = TypeVar("AnyJob", bound=Job)
Result = TypeVar("Result")

_SMALL_CLOUD = 1_000_000


class Survey(ExitStack, Generic[AnyJob]):
    """Within its `with` block, `map` does any work on the `clouds`, and yields the results.

    It writes nothing outside `scratch`. A cloud that fails joins the `failures`, and is left out.
    """

    def __init__(
        self,
        job: AnyJob,
        clouds: Sequence[CloudInput],
        scratch: Path,
        tiled: bool,
        placement: Placement,
        progress: Progress,
    ) -> None:
        super().__init__()
        self._job, self._tiled, self._placement, self._progress = job, tiled, placement, progress
        self._tasks = {cloud.path: Task(cloud, scratch) for cloud in clouds}
        self._stamps = {cloud.path: stamp(cloud.files()) for cloud in clouds}
        self._fingerprint = __version__, job.fingerprint
        self._prepared: set[tuple[str, Path]] = set()
        self.points: dict[Path, int] = {}
        """Of each cloud whose headers are valid."""
        self.failures: dict[Path, str] = {}

    def __enter__(self) -> "Survey[AnyJob]":
        with ExitStack() as stack:
            self._workers = stack.enter_context(Workers(self._placement, self._job, self._progress))
            self._plan()
            self.push(stack.pop_all())
        return self

    def inputs(self, cloud: Path) -> str:
        """A digest of all that a cloud's result depends on. Failed neighbours are left out."""
        task = self._tasks[cloud]
        others = (*task.neighbours, *(overlap.other for overlap in task.overlaps))
        stamps = [self._stamps[other] for other in others if other not in self.failures]
        return digest(self._fingerprint, task.cloud.settings, self._stamps[cloud], stamps)

    def map(
        self, stage: str, work: Mapping[Path, Callable[[AnyJob, Task], Result]]
    ) -> Iterator[tuple[Path, Result]]:
        """Do each cloud's `work`, in any order, once its neighbours have saved what it needs."""
        tasks, progress = [self._tasks[cloud] for cloud in work], self._progress
        self._prepare("Reading tile edges", _write_edge, (c for t in tasks for c in t.neighbours))
        overlapping = (overlap.other for task in tasks for overlap in task.overlaps)
        self._prepare("Finding points that tiles share", _write_claims, overlapping)

        work = {cloud: own for cloud, own in work.items() if cloud not in self.failures}
        for cloud in work:
            self._change(cloud, inputs=self.inputs(cloud))
            if self._placement.is_here:
                self._change(cloud, advance=progress.advance)
        progress.begin(stage, sum(self.points[cloud] for cloud in work))
        for cloud, result in self._each(work):
            progress.advance(0 if self._placement.is_here else self.points[cloud])
            yield cloud, result

    def _plan(self) -> None:
        """Check each cloud's headers, and find which clouds affect one another."""
        rule, several = self._job.rule, len(self._tasks) > 1
        with_margins = several and self._tiled and bool(rule.reach or rule.needs_height)
        self._progress.begin("Checking headers")
        check = partial(_check, with_margins, several)
        checked = dict(self._each(dict.fromkeys(self._tasks, check)))
        self.points = {cloud: checked[cloud][0] for cloud in self._tasks if cloud in checked}
        boxes = {c: box for c in self.points if (box := checked[c][1]) is not None}

        footprints = {cloud: box[None] for cloud, box in boxes.items()}
        if self._tiled:
            footprints |= self._each(dict.fromkeys(covering_another(boxes), _patches))
        if with_margins:
            for cloud, near in adjacent(footprints, rule.reach).items():
                neighbours = {other: footprints[other] for other in near}
                self._change(cloud, footprint=footprints[cloud], neighbours=neighbours)
        scored = {cloud: _enclosing(own) for cloud, own in footprints.items() if checked[cloud][2]}
        for cloud, overlaps in find_overlaps(scored, self._tiled).items():
            self._change(cloud, overlaps=overlaps)

    def _prepare(
        self, stage: str, work: Callable[[Job, Task], None], clouds: Iterable[Path]
    ) -> None:
        needed = {
            c: work for c in clouds if c not in self.failures and (stage, c) not in self._prepared
        }
        if needed:
            self._progress.begin(stage, sum(self.points[cloud] for cloud in needed))
        for cloud, _ in self._each(needed):
            self._prepared.add((stage, cloud))
            self._progress.advance(self.points[cloud])

    def _change(self, cloud: Path, **changes: Any) -> None:
        self._tasks[cloud] = replace(self._tasks[cloud], **changes)

    def _each(
        self, work: Mapping[Path, Callable[[AnyJob, Task], Result]]
    ) -> Iterator[tuple[Path, Result]]:
        small = bool(self.points) and max(self.points.values()) <= _SMALL_CLOUD
        items = [(own, self._tasks[cloud]) for cloud, own in work.items()]
        for (_, task), result in self._workers.map(_do, items, small) if items else ():
            cloud = task.cloud.path
            if isinstance(result, UcrgError):
                named = str(result).startswith(str(cloud))
                self.failures[cloud] = str(result) if named else f"{cloud}: {result}"
                self._progress.failed(self.failures[cloud])
            else:
                yield cloud, result


def _do(job: AnyJob, item: tuple[Callable[[AnyJob, Task], Result], Task]) -> Result:
    work, task = item
    return work(job, task)


def _enclosing(boxes: Array) -> Array:
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _check(
    with_margins: bool, several: bool, job: Job, task: Task
) -> tuple[int, Array | None, bool]:
    """The cloud's number of points, its box if that will be needed, and whether it is scored."""
    reader = job.open(task.cloud)
    scored = several and job.may_score(reader)
    box = bounding_box(reader.scan) if with_margins or scored else None
    return reader.scan.file.count, box, scored


def _patches(job: Job, task: Task) -> Array:
    return patches(task.cloud.scan())


def _write_edge(job: Job, task: Task) -> None:
    path, boxes = task.scratch_file(task.cloud.path, "edge"), [*task.neighbours.values()]
    write_edge(path, job.open(task.cloud), np.concatenate(boxes), job.rule.reach)


def _write_claims(job: Job, task: Task) -> None:
    reader = job.open(task.cloud)
    scan, reference = reader.scan, reader.reference
    labelled = (scan.xyz(c)[reference.labels(c) != NO_CLASS] for c in scan.file.chunks())
    hashes = np.sort(np.concatenate([owned_hashes(xyz, task.overlaps) for xyz in labelled]))
    with replacing(task.scratch_file(task.cloud.path, "npy"), durable=False) as out:
        np.save(out, hashes)
