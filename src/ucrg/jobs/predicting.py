"""Running a trained source over clouds. Its output is an ordinary .npy source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from ucrg.align.heights import Heights
from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.points import LocalRule
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.engine.ledger import digest
from ucrg.engine.runner import Stream, Streamer
from ucrg.engine.survey import Job, Survey, Task
from ucrg.engine.workers import Placement
from ucrg.evaluate.summary import CloudResult, Outcome
from ucrg.io.atomic import replacing
from ucrg.io.base import CHUNK
from ucrg.io.paths import AnyPath, output_names, provenance_path
from ucrg.jobs.training import model_inputs
from ucrg.sources.provenance import Provenance, TrainingCloudMatcher
from ucrg.sources.trained import Trained
from ucrg.study.passed_over import warn_of_passed_over
from ucrg.study.paths import clouds_named
from ucrg.study.schema import Clouds


@dataclass(frozen=True)
class Predicting(Job):
    """Of the study's `[clouds]` keys, only the unit, the height field and `tiled` matter."""

    trained: Trained
    keys: Clouds
    noise_codes: tuple[int, ...]

    @property
    def rule(self) -> LocalRule:
        return self.trained.rule

    @property
    def fingerprint(self) -> str:
        weights = [array.tobytes() for _, array in sorted(self.trained.weights.items())]
        keys = self.keys.units, self.keys.height_field, self.keys.tiled, self.noise_codes
        return digest(self.trained.card.to_json(), weights, keys)

    def files_of(self, cloud: Path) -> Iterable[Path]:
        return [cloud]

    def check(self, task: Task) -> Scan:
        return self._open(task)[0]

    def stream(self, task: Task) -> tuple[Stream, Heights]:
        return self._open(task)[1:]

    def run(self, task: Task, draft: Path) -> CloudResult:
        card, (scan, stream, heights) = self.trained.card, self._open(task)
        shape, recogniser = (scan.file.count, len(card.classes)), TrainingCloudMatcher(card.seen)
        margin, width = task.margin(self.rule.reach), len(card.recipe.fields) + shape[1]
        noise = Noise(scan.file, self.noise_codes)
        streamer = Streamer(
            scan, noise, self.rule, width, heights, margin, task.folder.scratch, CHUNK, task.advance
        )
        class_points = np.zeros(shape[1], np.int64)
        with replacing(draft) as out:
            header = {"descr": "<f2", "fortran_order": False, "shape": shape}
            npy_format.write_array_header_1_0(out, header)
            for chunk, probabilities in streamer.results(stream):
                recogniser.see(scan.xyz(chunk))
                predicted = probabilities.argmax(axis=1)[probabilities.any(axis=1)]
                class_points += np.bincount(predicted, minlength=shape[1])
                out.write(probabilities.astype("<f2").data)
            note = Provenance(
                model=card.recipe.kind,
                classes=card.classes,
                training_clouds=[cloud.name for cloud in card.seen],
                trained_on_this_cloud_as=recogniser.match,
            )
            task.folder.write_text(provenance_path(task.output), note.to_json())
        counts = dict(zip(card.classes, class_points.tolist(), strict=True))
        return CloudResult(
            cloud=str(task.cloud), output=str(task.output), points=shape[0], class_points=counts
        )

    def _open(self, task: Task) -> tuple[Scan, Stream, Heights]:
        scan = Scan.open(task.cloud, self.keys.units)
        scan.require_metric("this model", voxel=self.rule.voxel)
        heights = Heights(scan, self.keys.height_field, self.rule.needs_height)
        noise = Noise(scan.file, self.noise_codes)
        return scan, model_inputs(scan, noise, self.trained.card.recipe.fields), heights


def predict(
    model: AnyPath,
    clouds: Sequence[AnyPath],
    out: AnyPath,
    *,
    tiled: bool = False,
    height_field: str | None = None,
    unit: str | None = None,
    up: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Run a trained source on `clouds`, writing `out/<name>.npy` for each."""
    keys = Clouds.checked(tiled=tiled, height_field=height_field, unit=unit, up=up)
    where = Placement(workers, scheduler)
    passed_over = warn_of_passed_over(Path(), clouds, progress)
    paths, root = [where.path(cloud) for cloud in clouds_named(clouds)], where.path(out)
    trained, outputs = Trained.load(Path(model)), prediction_paths(paths, root)
    record, inputs = root / "predictions.json", [Path(model), *paths]
    written = [record, *with_provenance(outputs.values())]
    with output_folder(root, written, inputs, overwrite) as folder:
        job = Predicting(trained, keys, trained.card.noise_codes)
        batch = Survey(job, outputs, folder, tiled, progress)
        outcome = batch.run(where, f"Predicting with {Path(model).stem}")
        older = folder.older_files([*written, *inputs])
        outcome = outcome.updated(passed_over=passed_over, older_files=older)
        folder.write_text(record, outcome.to_json())
    return outcome.unless_failed()


def prediction_paths(clouds: Sequence[Path], folder: Path) -> dict[Path, Path]:
    return dict(zip(clouds, (folder / name for name in output_names(clouds, ".npy")), strict=True))


def with_provenance(predictions: Iterable[Path]) -> list[Path]:
    return [path for own in predictions for path in (own, provenance_path(own))]
