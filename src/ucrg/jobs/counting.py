"""What is learnt about a query cloud while its decisions pass by: counts, scores, a sample."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.groups import Groups
from ucrg.core.labels import Labels
from ucrg.core.preview import Preview
from ucrg.engine.buffers import in_buffer
from ucrg.engine.job import Task
from ucrg.engine.runner import Decided
from ucrg.evaluate.evaluation import Evaluator
from ucrg.evaluate.summary import CloudResult
from ucrg.io.base import Chunk
from ucrg.jobs.previews import PreviewMaker


class CloudCounter:
    def __init__(
        self,
        reader: CloudReader,
        task: Task,
        classes: tuple[str, ...],
        partial: Mapping[str, Groups],
        score_query: bool | None,
        preview_points: int | None,
    ) -> None:
        self._reader, self._classes, sources = reader, classes, tuple(reader.aligned.files)
        self._class_points = np.zeros(len(classes), np.int64)
        self._unfamiliar: int | None = None
        self._noise = self._buffer = self._seen = self._scorable = 0
        self._answers = task.cloud.answers or Labels.of_column(np.empty(0, np.uint8))
        self._overlaps, self._claimed = task.overlaps, task.claimed()
        self._evaluator = Evaluator(classes, sources, partial)
        self._reference, self._refusal = None, None
        if score_query is False:
            self._refusal = "the study says score_query = false"
        elif score_query and (source := reader.cloud.trained_source):
            self._refusal = f"source '{source}' was trained on it, so scoring is refused"
        elif score_query:
            self._reference = reader.reference
        self._previewer = None
        if preview_points:
            self._previewer = PreviewMaker(reader.scan, classes, sources, partial, preview_points)

    def counting(self, decided: Decided) -> Decided:
        for chunk, decision, votes in decided:
            labels, truth = decision.labels, None
            self._class_points += Confusion.count(labels, labels, len(self._classes)).support
            self._noise += int(np.count_nonzero(self._reader.noise.mask(chunk)))
            if decision.unfamiliar is not None:
                self._unfamiliar = (self._unfamiliar or 0) + int(decision.unfamiliar.sum())
            if self._reference and self._reference.field:
                truth = self._reference.labels(chunk)
                truth[self._answers.within(self._seen, len(chunk)).rows] = NO_CLASS
                self._scorable += int(np.count_nonzero(truth != NO_CLASS))
                once = self._without_buffer(chunk, truth)
                self._evaluator.add(once, labels, decision.confidence, votes)
            if self._previewer:
                self._previewer.add(chunk, decision, votes, truth)
            self._seen += len(chunk)
            yield chunk, decision, votes

    def _without_buffer(self, chunk: Chunk, truth: Array) -> Array:
        if not self._claimed:
            return truth
        buffer = in_buffer(self._reader.scan.xyz(chunk), self._overlaps, self._claimed)
        self._buffer += int(np.count_nonzero(buffer))
        return np.where(buffer, np.uint8(NO_CLASS), truth)

    @property
    def _why_not_scored(self) -> str | None:
        if not self._reference:
            return self._refusal
        only_answers = None if self._scorable else "its only labelled points are your own labels"
        return self._reference.why_not_scored or only_answers

    @property
    def _is_scored(self) -> bool:
        return self._reference is not None and self._why_not_scored is None

    def preview(self) -> Preview:
        assert self._previewer is not None
        preview = self._previewer.preview
        return preview if self._is_scored else replace(preview, reference=None)

    def result(self, output: Path) -> CloudResult:
        count = self._reader.scan.file.count
        return CloudResult(
            **dict(self._reader.record),
            output=str(output),
            class_points=dict(zip(self._classes, self._class_points.tolist(), strict=True)),
            no_prediction=count - self._class_points.sum(),
            noise=self._noise,
            labels=len(self._answers),
            buffer=self._buffer,
            lacks_height_field=self._reader.lacks_height_field,
            lacks_fields=self._reader.blank_fields,
            unfamiliar=self._unfamiliar and self._unfamiliar / (count - self._noise),
            scores=self._evaluator.result() if self._is_scored else None,
            not_scored=self._why_not_scored,
            preview=self.preview() if self._previewer else None,
        )
