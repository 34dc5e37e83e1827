"""Running a trained source over a cloud. Its output is an ordinary .npy source."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from ucrg.align.inputs import CloudInput, Provenance
from ucrg.align.reader import CloudReader
from ucrg.core.confusion import Confusion
from ucrg.core.rule import LocalRule
from ucrg.engine.folder import OutputFolder
from ucrg.engine.job import Job, Task
from ucrg.engine.ledger import digest
from ucrg.engine.runner import Runner
from ucrg.evaluate.summary import CloudResult
from ucrg.io.atomic import replacing
from ucrg.io.paths import provenance_path
from ucrg.sources.provenance import TrainingCloudMatcher
from ucrg.sources.trained import Trained


@dataclass(frozen=True)
class Predicting(Job):
    trained: Trained

    @property
    def rule(self) -> LocalRule:
        return self.trained.rule

    @property
    def fingerprint(self) -> str:
        weights = [array.tobytes() for _, array in sorted(self.trained.weights.items())]
        return digest(self.trained.card.to_json(), weights)

    def open(self, cloud: CloudInput) -> CloudReader:
        fields = self.trained.card.recipe.fields
        reader = CloudReader(
            cloud, {}, coordinates=True, height=self.rule.needs_height, fields=fields
        )
        reader.scan.require_metric("this model", voxel=self.rule.voxel)
        return reader

    def write(self, task: Task, folder: OutputFolder, path: Path) -> CloudResult:
        card, reader = self.trained.card, self.open(task.cloud)
        count, k = reader.scan.file.count, len(card.classes)
        matcher, class_points = TrainingCloudMatcher(card.seen), np.zeros(k, np.int64)
        runner = Runner(reader, self.rule, len(card.recipe.fields) + k, task)
        with replacing(folder.draft(path)) as out:
            header = {"descr": "<f2", "fortran_order": False, "shape": (count, k)}
            npy_format.write_array_header_1_0(out, header)
            for chunk, decision, _ in runner.decisions():
                matcher.see(reader.scan.xyz(chunk))
                class_points += Confusion.count(decision.labels, decision.labels, k).support
                out.write(decision.scores.astype("<f2").data)
        note = Provenance(
            model=card.recipe.kind,
            classes=card.classes,
            training_clouds=[cloud.name for cloud in card.seen],
            trained_on_this_cloud_as=matcher.match,
        )
        folder.write_text(provenance_path(path), note.to_json())
        counts = dict(zip(card.classes, class_points.tolist(), strict=True))
        return CloudResult(**dict(reader.record), output=str(path), class_points=counts)


def with_provenance(predictions: Iterable[Path]) -> list[Path]:
    return [path for own in predictions for path in (own, provenance_path(own))]
