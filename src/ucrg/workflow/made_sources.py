"""Sources that a study names as models: trained if need be, run, and then read like any other."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ucrg.core.errors import UcrgError, suggestion
from ucrg.models.recipe import KINDS
from ucrg.models.trained import Trained
from ucrg.workflow.ledger import digest
from ucrg.workflow.paths import distinct, expand, output_names, resolve
from ucrg.workflow.predicting import predict_clouds
from ucrg.workflow.progress import Progress
from ucrg.workflow.study import Study
from ucrg.workflow.study_file import Source
from ucrg.workflow.training import fingerprint_of, train_source
from ucrg.workflow.workers import Where


def sources_folder(model: Path) -> Path:
    """Where the sources that were trained for a fused `model` are kept: beside it."""
    return model.with_name(f"{model.stem}.sources")


@dataclass(frozen=True)
class SourceMaker:
    """Trained models are kept in the folder `models`, and their predictions in `predictions`."""

    study: Study
    models: Path
    predictions: Path
    progress: Progress
    where: Where = Where()  # noqa: RUF009  (It is frozen.)

    def train(self) -> None:
        """Train each source that names a kind, unless that was done from the same inputs."""
        study = self.study
        wanted = {name: spec for name, spec in study.file.sources.items() if spec.model in KINDS}
        for cloud in study.clouds("calibration") if wanted else ():
            study.scan(cloud)  # A fault here should not wait for the training.
        for name, spec in wanted.items():
            own = [path for written in spec.training for path in expand(study.path.parent, written)]
            clouds, path = distinct(own) or study.clouds("training"), self._model_path(name)
            with suppress(UcrgError):
                if Trained.load(path).card.fingerprint == fingerprint_of(
                    study, clouds, spec.recipe
                ):
                    continue
            train_source(study, clouds, spec.recipe, path, self.progress)

    def with_predictions(self, role: str, required: bool) -> Study:
        """The study with each model's predictions for the clouds of `role` as its files.

        Unless they are `required`, a cloud that fails here is left to fail when it is read.
        """
        study, sources = self.study, dict(self.study.file.sources)
        clouds: Sequence[Path] = study.clouds(role)
        keys = study.file.clouds.updated(tiled=study.file.clouds.tiled and role == "query")
        for name, spec in study.file.sources.items():
            if not spec.model:
                continue
            folder, model = self.predictions / _file_name(name) / role, self._model_path(name)
            if not model.exists():
                raise study.fault(
                    f"source '{name}' needs the trained model {model}, which is missing. "
                    + (
                        "Keep that folder beside the fitted model."
                        if spec.model in KINDS
                        else suggestion(spec.model, KINDS)
                    )
                )
            outcome = predict_clouds(model, clouds, folder, keys, self.where, self.progress)
            if outcome.failures and required:
                raise UcrgError(next(iter(outcome.failures.values())))
            files = dict(
                zip(clouds, (folder / n for n in output_names(clouds, ".npy")), strict=True)
            )
            for cloud in outcome.failures:  # An earlier prediction is of another model or cloud.
                files[Path(cloud)].unlink(missing_ok=True)
            listed = {os.path.abspath(c): os.path.abspath(f) for c, f in files.items()}  # noqa: PTH100
            sources[name] = Source(
                files=listed,
                weight=spec.weight,
                classes=spec.classes,
                check_mapping=spec.check_mapping and spec.model not in KINDS,
            )
        return Study(study.path, study.file.updated(sources=sources))

    def _model_path(self, name: str) -> Path:
        model = self.study.file.sources[name].model or ""
        if model in KINDS:
            return self.models / f"{_file_name(name)}.model"
        return resolve(self.study.path.parent, model)


def _file_name(source: str) -> str:
    safe = re.sub(r"[^a-z0-9_-]", "_", source)[:60]
    return safe if safe == source else f"{safe}-{digest(source)[:6]}"
