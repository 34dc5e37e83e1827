"""Labelling one query cloud: read, align, decide, write."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ucrg.align.aligned import Aligned
from ucrg.align.heights import Heights
from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.decision import Decision
from ucrg.core.preview import Preview
from ucrg.engine.buffers import in_buffer
from ucrg.engine.ledger import digest
from ucrg.engine.runner import Stream, Streamer
from ucrg.engine.survey import Job, Task
from ucrg.evaluate.summary import CloudResult
from ucrg.io.base import Chunk
from ucrg.io.formats import check_writable, write_cloud
from ucrg.jobs.calibrating import FOR_DEGREES
from ucrg.jobs.fusion_rule import FusionRule
from ucrg.jobs.output import Output
from ucrg.jobs.previews import PreviewMaker
from ucrg.jobs.reference import Evaluator, Reference
from ucrg.model.model import Model
from ucrg.study.study import Study

Decided = Iterator[tuple[Chunk, Decision, Array]]
"""Each chunk, with its decision and the sources' (M, N) votes."""


@dataclass(frozen=True)
class Labelling(Job):
    """`scoring` lets it read the clouds' labels. A cloud in `previewed` is sampled to that size."""

    study: Study
    model: Model
    output: Output
    scoring: bool
    previewed: Mapping[Path, int] = field(default_factory=dict)

    @property
    def rule(self) -> FusionRule:
        return FusionRule(self.model, self.output.scores)

    @property
    def fingerprint(self) -> str:
        # Lists of clouds may grow without changing those that are done.
        lists = {"clouds": {"calibration", "query", "training"}, "sources": {"__all__": {"files"}}}
        study = self.study.file.model_dump(exclude=lists)  # type: ignore[arg-type]
        return digest(self.model.model_dump_json(), study, self.output, self.scoring)

    def files_of(self, cloud: Path) -> Iterable[Path]:
        return self.study.files_of(cloud)

    def check(self, task: Task) -> Scan:
        return self._open(task)[0].scan

    def stream(self, task: Task) -> tuple[Stream, Heights]:
        aligned, heights = self._open(task)
        return self._stream(aligned), heights

    def run(self, task: Task, draft: Path) -> CloudResult:
        aligned, heights = self._open(task)
        tally = _Tally(self, aligned.scan, task)
        batches = (
            (chunk, self.output.values(self.study.legend, aligned.scan, chunk, decision))
            for chunk, decision, _ in tally.counting(self._decided(aligned, heights, task))
        )
        added = self.output.columns(self.study.legend)
        write_cloud(draft, aligned.scan.file, aligned.scan.axes, added, batches)
        return tally.result(task.output).updated(
            lacks_height_field=heights.lacks_field,
            sources=aligned.alignments,
            preview=tally.preview() if tally.previewer else None,
        )

    def scored_positions(self, scan: Scan) -> Iterator[Array] | None:
        reference = Reference(self.study, scan)
        if not (self.scoring and self.study.file.clouds.score_query and reference.field):
            return None
        return (scan.xyz(c)[reference.labels(c) != NO_CLASS] for c in scan.file.chunks())

    def preview(self, task: Task) -> Preview:
        """Decide a cloud of `previewed` without writing it."""
        aligned, heights = self._open(task)
        tally = _Tally(self, aligned.scan, task)
        for _ in tally.counting(self._decided(aligned, heights, task)):
            pass
        return tally.preview()

    def noise(self, scan: Scan) -> Noise:
        return Noise(scan.file, self.study.legend.noise_codes)

    def _open(self, task: Task) -> tuple[Aligned, Heights]:
        scan, legend = self.study.scan(task.cloud), self.study.legend
        largest = max(codes[0] for codes in legend.classes.values())
        check_writable(scan.file, task.output.suffix.lower(), self.output.columns(legend), largest)
        if self.rule.needs_height:
            scan.require_metric("this model", FOR_DEGREES, self.rule.voxel)
        heights = Heights(scan, self.study.file.clouds.height_field, self.rule.needs_height)
        return self.study.align(scan, self.model.sources), heights

    def _stream(self, aligned: Aligned) -> Stream:
        noise = self.noise(aligned.scan)
        for chunk, pool in aligned.pools(self.output.chunk_size, located=True):
            assert pool.xyz is not None
            yield chunk, noise.hide(chunk, pool.xyz), self.rule.values(pool)

    def _decided(self, aligned: Aligned, heights: Heights, task: Task) -> Decided:
        rule, size = self.rule, self.output.chunk_size
        if not rule.needs_height:
            for chunk, pool in aligned.pools(size):
                yield chunk, self.model.fusion.decide(pool), pool.votes
                task.advance(len(chunk))
            return
        width, margin = self.model.reliability.size, task.margin(rule.reach)
        scan = aligned.scan
        streamer = Streamer(
            scan,
            self.noise(scan),
            rule,
            width,
            heights,
            margin,
            task.folder.scratch,
            size,
            task.advance,
        )
        for chunk, results in streamer.results(self._stream(aligned)):
            yield chunk, *rule.unpacked(results)


class _Tally:
    """What is learnt about a cloud while its decisions pass by."""

    def __init__(self, job: Labelling, scan: Scan, task: Task) -> None:
        self._scan, self._classes = scan, job.study.legend.names
        self._class_points = np.zeros(len(self._classes), np.int64)
        self._unfamiliar: int | None = None
        self._noise, self._noise_points = job.noise(scan), 0
        self._overlaps, self._claimed, self._buffer_points = task.overlaps, task.claimed(), 0
        self._evaluator = Evaluator(self._classes, tuple(job.model.sources))
        self._reference, self._refusal = None, None
        if job.scoring and not job.study.file.clouds.score_query:
            self._refusal = "the study says score_query = false"
        elif job.scoring and (source := job.study.trained_on(scan.file.path)):
            self._refusal = f"source '{source}' was trained on it, so scoring is refused"
        elif job.scoring:
            self._reference = Reference(job.study, scan)
        limit = job.previewed.get(scan.file.path)
        self.previewer = (
            PreviewMaker(scan, self._classes, tuple(job.model.sources), limit) if limit else None
        )

    def counting(self, decided: Decided) -> Decided:
        for chunk, decision, votes in decided:
            labels, truth = decision.labels, None
            self._class_points += Confusion.count(labels, labels, len(self._classes)).support
            self._noise_points += int(np.count_nonzero(self._noise.mask(chunk)))
            if decision.unfamiliar is not None:
                self._unfamiliar = (self._unfamiliar or 0) + int(decision.unfamiliar.sum())
            if self._reference and self._reference.field:
                truth = self._reference.labels(chunk)
                self._evaluator.add(
                    self._without_buffer(chunk, truth), labels, decision.confidence, votes
                )
            if self.previewer:
                self.previewer.add(chunk, decision, votes, truth)
            yield chunk, decision, votes

    def _without_buffer(self, chunk: Chunk, truth: Array) -> Array:
        if not self._claimed:
            return truth
        buffer = in_buffer(self._scan.xyz(chunk), self._overlaps, self._claimed)
        self._buffer_points += int(np.count_nonzero(buffer))
        return np.where(buffer, np.uint8(NO_CLASS), truth)

    @property
    def _is_scored(self) -> bool:
        return self._reference is not None and self._reference.why_not_scored is None

    def preview(self) -> Preview:
        assert self.previewer is not None
        preview = self.previewer.preview
        return preview if self._is_scored else replace(preview, reference=None)

    def result(self, output: Path) -> CloudResult:
        count = self._scan.file.count
        return CloudResult(
            cloud=str(self._scan.file.path),
            output=str(output),
            points=count,
            class_points=dict(zip(self._classes, self._class_points.tolist(), strict=True)),
            no_prediction=count - self._class_points.sum(),
            noise=self._noise_points,
            buffer=self._buffer_points,
            unfamiliar=self._unfamiliar and self._unfamiliar / (count - self._noise_points),
            scores=self._evaluator.scores() if self._is_scored else None,
            not_scored=self._reference.why_not_scored if self._reference else self._refusal,
        )
