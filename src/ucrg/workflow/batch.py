"""Taking many clouds through one job: check headers, keep finished work, and outlast bad files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ucrg._version import __version__
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.points import LocalRule, Margin
from ucrg.evaluate.summary import CloudResult, Outcome
from ucrg.io.atomic import remove_drafts
from ucrg.workflow.heights import Heights
from ucrg.workflow.ledger import Ledger, digest, stamp
from ucrg.workflow.progress import Progress
from ucrg.workflow.streaming import Stream
from ucrg.workflow.tiles import Rim, adjacent, footprint, margin_around
from ucrg.workflow.workers import Where, Workers

Result = TypeVar("Result")

_BRIEF_POINTS = 1_000_000


def _unheard(points: int) -> None:
    """Progress in a worker is counted when its cloud is done."""


@dataclass(frozen=True)
class Task:
    """One cloud's share of a job. In a tiled survey it has a `box`, and its neighbours' rims."""

    cloud: Path
    output: Path
    scratch: Path
    box: Array | None = None
    neighbours: Sequence[tuple[Array, Rim]] = ()
    advance: Callable[[int], None] = _unheard

    @property
    def rim(self) -> Rim:
        return Rim(self.scratch / f"{digest(str(self.cloud))}.rim")

    def margin(self, reach: float) -> Margin:
        if self.box is None:
            return Margin()
        return margin_around(self.box, [rim for _, rim in self.neighbours], reach)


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
    def run(self, task: Task) -> CloudResult:
        """Write the output."""


class Batch:
    """A job over the clouds of `outputs`. Its record goes to the file `summary`."""

    def __init__(
        self, job: Job, outputs: Mapping[Path, Path], summary: Path, tiled: bool, progress: Progress
    ) -> None:
        self._job, self._progress = job, progress
        self._tiled = tiled and bool(job.rule.reach or job.rule.needs_height)
        self.ledger = Ledger(summary)
        self._tasks = {c: Task(c, out, self.ledger.scratch) for c, out in outputs.items()}
        self._failures: dict[Path, str] = {}

    def run(self, where: Where, task_name: str) -> Outcome:
        try:
            self._tidy()
            with Workers(where, self._job) as workers:
                results = self._run(workers, where, task_name)
        finally:
            self._tidy()
        return Outcome(
            clouds=[results[cloud] for cloud in self._tasks if cloud in results],
            failures={str(c): self._failures[c] for c in self._tasks if c in self._failures},
        )

    def alone(self, cloud: Path) -> Task:
        """A task for `cloud` outside the job, without its neighbours."""
        return Task(cloud, self._tasks[cloud].output, self._tasks[cloud].output.parent)

    def _tidy(self) -> None:
        remove_drafts(task.output for task in self._tasks.values())
        self.ledger.clear_scratch()

    def _run(self, workers: Workers[Job], where: Where, task_name: str) -> dict[Path, CloudResult]:
        self._progress.begin("Checking headers")
        check = _check_tile if self._tiled else _check
        headers = dict(self._map(workers, check, list(self._tasks)))
        boxes = {c: box for c in self._tasks if c in headers and (box := headers[c][1]) is not None}
        brief = all(points <= _BRIEF_POINTS for points, _ in headers.values())
        near = adjacent(boxes, self._job.rule.reach)
        for cloud, box in boxes.items():
            neighbours = [(boxes[other], self._tasks[other].rim) for other in near[cloud]]
            self._tasks[cloud] = replace(self._tasks[cloud], box=box, neighbours=neighbours)

        stamps = {
            cloud: stamp(self._job.files_of(cloud)) for cloud in self._tasks if cloud in headers
        }
        job = __version__, self._job.fingerprint

        def inputs(cloud: Path) -> str:
            """A neighbour that has failed lends no margin, so it is no input."""
            seen = [stamps[other] for other in near.get(cloud, ()) if other not in marginless]
            return digest(job, stamps[cloud], seen)

        marginless: set[Path] = set()
        results = self.ledger.finished({c: (inputs(c), self._tasks[c].output) for c in stamps})
        due = [cloud for cloud in stamps if cloud not in results]

        if needed := list(dict.fromkeys(other for cloud in due for other in near.get(cloud, ()))):
            self._progress.begin("Reading tile edges", sum(headers[cloud][0] for cloud in needed))
            for cloud, _ in self._map(workers, _write_rim, needed, brief):
                self._progress.advance(headers[cloud][0])
        marginless.update(self._failures)
        due = [cloud for cloud in due if cloud not in self._failures]
        self._progress.begin(task_name, sum(headers[cloud][0] for cloud in due))
        if where.is_here:
            for cloud in due:
                self._tasks[cloud] = replace(self._tasks[cloud], advance=self._progress.advance)
        for cloud, result in self._map(workers, _run, due, brief):
            results[cloud] = self.ledger.note(result, inputs(cloud))
            self._progress.advance(0 if where.is_here else result.points)
        return results

    def _map(
        self,
        workers: Workers[Job],
        work: Callable[[Job, Task], Result],
        clouds: Sequence[Path],
        brief: bool = False,
    ) -> Iterator[tuple[Path, Result]]:
        for task, result in workers.map(work, [self._tasks[cloud] for cloud in clouds], brief):
            if not isinstance(result, UcrgError):
                yield task.cloud, result
                continue
            named = str(result).startswith(str(task.cloud))
            message = str(result) if named else f"{task.cloud}: {result}"
            if task.output.exists():
                message += f" ({task.output} is from an earlier run.)"
            self._failures[task.cloud] = message
            self._progress.failed(message)


def _check(job: Job, task: Task) -> tuple[int, Array | None]:
    return job.check(task).file.count, None


def _check_tile(job: Job, task: Task) -> tuple[int, Array | None]:
    scan = job.check(task)
    return scan.file.count, footprint(scan)


def _write_rim(job: Job, task: Task) -> None:
    task.rim.write(*job.stream(task), [box for box, _ in task.neighbours], job.rule.reach)


def _run(job: Job, task: Task) -> CloudResult:
    return job.run(task)
