"""Sources that a study names as models: trained if need be, run, and then read like any other."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ucrg.align.inputs import CloudInput
from ucrg.core.errors import UcrgError, suggestion
from ucrg.core.progress import Progress
from ucrg.engine.folder import OutputFolder
from ucrg.engine.ledger import HIDDEN, checksum, digest
from ucrg.engine.outputs import write_outputs
from ucrg.engine.survey import Survey
from ucrg.engine.workers import Placement
from ucrg.io.paths import distinct, output_paths
from ucrg.jobs.predicting import Predicting, with_provenance
from ucrg.jobs.training import fingerprint_of, train_source
from ucrg.sources.recipe import MODEL_KINDS
from ucrg.sources.trained import Trained
from ucrg.study.paths import expand, resolve
from ucrg.study.study import Study


def sources_folder(model: Path) -> Path:
    """Where the sources that were trained for a fused `model` are kept: beside it."""
    return model.with_name(f"{model.stem}.sources")


def trained_paths(study: Study, home: Path) -> dict[str, Path]:
    """The file in the folder `home` for each source that the study asks to have trained."""
    kinds = [name for name, spec in study.file.sources.items() if spec.model in MODEL_KINDS]
    return {name: home / f"{_file_name(name)}.model" for name in kinds}


def query_predictions(study: Study, home: Path) -> list[Path]:
    """The files in the folder `home` that predicting the study's query clouds would write."""
    folders = (home / _file_name(name) / "query" for name in _made(study))
    clouds = study.paths("query", required=False)
    return with_provenance(p for own in folders for p in output_paths(clouds, own, ".npy").values())


@dataclass
class SourceMaker:
    """Trained models are kept in the folder `sources`, and query predictions in `predictions`.

    A newly trained model waits out of sight until `publish`, so that a job which fails before
    then leaves the earlier ones as they were, and need not train again.
    """

    study: Study
    folder: OutputFolder
    models: Path
    predictions: Path
    progress: Progress
    placement: Placement = Placement()  # noqa: RUF009  (It is frozen.)
    _waiting: dict[str, Path] = field(default_factory=dict)

    def train(self) -> None:
        """Train each source that names a kind, unless that was done from the same inputs."""
        study, paths = self.study, trained_paths(self.study, self.models)
        for cloud in study.clouds("calibration", study.lists("calibration")) if paths else ():
            cloud.scan()  # A fault here should not wait for the training.
        for name, path in paths.items():
            spec = study.file.sources[name]
            own = [path for written in spec.training for path in expand(study.path.parent, written)]
            clouds = distinct(own) or study.paths("training")
            fingerprint = fingerprint_of(study, clouds, spec.recipe)
            if _fingerprint_in(path) == fingerprint:
                continue
            self._waiting[name] = draft = self._hidden / path.name
            if _fingerprint_in(draft) != fingerprint:
                train_source(study, clouds, spec.recipe, draft, self.progress).save(draft)

    def publish(self) -> None:
        """Put the newly trained models in the place of the earlier ones."""
        for name, path in trained_paths(self.study, self.models).items():
            if draft := self._waiting.pop(name, None):
                self.folder.ledger.publish(draft, path)

    def checksums(self) -> dict[str, str]:
        """Of each source's model file."""
        return {name: checksum(self._model_path(name)) for name in _made(self.study)}

    def require(self, checksums: Mapping[str, str], fitted: Path) -> None:
        """Refuse models other than those whose `checksums` the `fitted` model holds."""
        for name, found in self.checksums().items():
            if checksums.get(name, found) != found:
                raise UcrgError(
                    f"{self._model_path(name)}: source '{name}' is not the model that {fitted} "
                    "was fitted with. Put that one back, or fit again."
                )

    def jobs(self) -> dict[str, Predicting]:
        """What predicts each source that is a model."""
        return {n: Predicting(Trained.load(self._model_path(n))) for n in _made(self.study)}

    def with_predictions(
        self, clouds: Sequence[CloudInput], role: str, required: bool = True
    ) -> list[CloudInput]:
        """The `clouds`, with each model's prediction as the file of its source.

        Unless they are `required`, a cloud that fails here is left to fail when it is read.
        """
        tiled, scratch = self.study.file.clouds.tiled and role == "query", self.folder.scratch
        home = self.predictions if role == "query" else self._hidden
        bare, sources = [c.with_sources() for c in clouds], {c.path: {**c.sources} for c in clouds}
        for name, job in self.jobs().items():
            files = output_paths(list(sources), home / _file_name(name) / role, ".npy")
            stage = f"Predicting with {name}"
            with Survey(job, bare, scratch, tiled, self.placement, self.progress) as survey:
                outcome = write_outputs(survey, stage, Predicting.write, files, self.folder)
            if outcome.failures and required:
                raise UcrgError(next(iter(outcome.failures.values())))
            for cloud, file in files.items():  # After a failure, an earlier one must not be read.
                path = scratch / file.name if cloud in survey.failures else file.absolute()
                sources[cloud][name] = replace(sources[cloud][name], path=path)
        return [replace(cloud, sources=sources[cloud.path]) for cloud in clouds]

    @property
    def _hidden(self) -> Path:
        return self.folder.root / HIDDEN / self.predictions.relative_to(self.folder.root)

    def _model_path(self, name: str) -> Path:
        model = self.study.file.sources[name].model or ""
        paths = trained_paths(self.study, self.models) | self._waiting
        path = paths.get(name) or resolve(self.study.path.parent, model)
        if not path.is_file():
            keep = "Keep that folder beside the fitted model."
            raise self.study.fault(
                f"source '{name}' needs the trained model {path}, which is missing. "
                + (keep if model in MODEL_KINDS else suggestion(model, MODEL_KINDS))
            )
        return path


def _made(study: Study) -> list[str]:
    return [name for name, table in study.file.sources.items() if table.model]


def _fingerprint_in(model: Path) -> str | None:
    with suppress(UcrgError):
        return Trained.load(model).card.fingerprint
    return None


def _file_name(source: str) -> str:
    safe = re.sub(r"[^a-z0-9_-]", "_", source)[:60]
    return safe if safe == source else f"{safe}-{digest(source)[:6]}"
