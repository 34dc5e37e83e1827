"""Labelling a query cloud with a fitted model: read, align, decide, write."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.legend import Legend
from ucrg.core.preview import Preview
from ucrg.core.rule import LocalRule
from ucrg.engine.folder import OutputFolder
from ucrg.engine.job import Job, Task
from ucrg.engine.ledger import digest
from ucrg.engine.runner import Decided, Runner
from ucrg.evaluate.summary import CloudResult
from ucrg.io.formats import check_writable, write_cloud
from ucrg.jobs.answered import keeping_answers
from ucrg.jobs.calibrating import FOR_DEGREES
from ucrg.jobs.counting import CloudCounter
from ucrg.jobs.output import Output
from ucrg.jobs.with_heights import WithHeights
from ucrg.model.model import Model


@dataclass(frozen=True)
class Fusing(Job):
    """The job of `run` and `apply`.

    Attributes:
        score_query: Whether clouds with labels are scored; None for `apply`, which reads none.
        previewed: How many points to sample, of each cloud that is to be drawn.
    """

    model: Model
    legend: Legend
    output: Output
    score_query: bool | None = None
    previewed: Mapping[Path, int] = field(default_factory=dict)

    @property
    def rule(self) -> LocalRule:
        return WithHeights(self.model.fusion) if self.output.height else self.model.fusion

    @property
    def fingerprint(self) -> str:
        return digest(self.model.model_dump_json(), self.output, self.score_query)

    def open(self, cloud: CloudInput) -> CloudReader:
        reader = CloudReader(
            cloud,
            self.model.sources,
            height=self.rule.needs_height,
            optional=self.model.fusion.fields,
        )
        largest = max(codes[0] for codes in self.legend.classes.values())
        suffix = self.output.suffix or cloud.path.suffix.lower()
        check_writable(reader.scan.file, suffix, self.output.columns(self.legend), largest)
        if self.model.fusion.needs_height:
            reader.scan.require_metric("this model", FOR_DEGREES, self.rule.voxel)
        elif self.output.height:
            reader.scan.require_metric("--height")
        return reader

    def may_score(self, reader: CloudReader) -> bool:
        return bool(self.score_query and reader.reference.field)

    def write(self, task: Task, folder: OutputFolder, path: Path) -> CloudResult:
        reader, counter, decided = self._begin(task)
        batches = (
            (chunk, self.output.values(self.legend, reader, chunk, decision))
            for chunk, decision, _ in decided
        )
        scan, added = reader.scan, self.output.columns(self.legend)
        write_cloud(folder.draft(path), scan.file, scan.axes, added, batches)
        return counter.result(path)

    def preview(self, task: Task) -> Preview:
        """Decide a cloud of `previewed` without writing it."""
        _, counter, decided = self._begin(task)
        for _ in decided:
            pass
        return counter.preview()

    def _begin(self, task: Task) -> tuple[CloudReader, CloudCounter, Decided]:
        reader, output = self.open(task.cloud), self.output
        max_points = self.previewed.get(task.cloud.path)
        counter = CloudCounter(
            reader, task, self.legend.names, self.model.partial, self.score_query, max_points
        )
        width = max(len(self.model.sources), 1) * len(self.legend)
        runner = Runner(reader, self.rule, width, task, output.chunk_size, output.scores)
        decided = keeping_answers(runner.decisions(), task.cloud.answers)
        return reader, counter, counter.counting(decided)
