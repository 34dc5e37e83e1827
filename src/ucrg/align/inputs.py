"""All that is needed to read one cloud, as plain values. A study resolves to these."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ucrg.align.scan import Scan
from ucrg.align.spec import SourceSpec
from ucrg.align.stated import StatedUnits
from ucrg.core.errors import UcrgError
from ucrg.core.labels import Labels
from ucrg.core.legend import Legend
from ucrg.core.record import Record
from ucrg.io.base import PointFile
from ucrg.io.paths import nearest_name, provenance_path
from ucrg.io.stored import load_record


class Provenance(Record):
    """The small file beside a prediction."""

    model: str
    classes: tuple[str, ...]
    training_clouds: tuple[str, ...]
    trained_on_this_cloud_as: str | None
    """The training cloud with which the predicted one shares its points, if any."""


@dataclass(frozen=True)
class SourceInput:
    """A source's file for one cloud. `path` is None if the study gives it none.

    `offset_file` holds what is added to its coordinates, where `spec` names such a file.
    A source that is held in memory comes `opened`, and its `path` only names it.
    """

    path: Path | None
    spec: SourceSpec
    legend: Legend
    offset_file: Path | None = None
    opened: PointFile | None = None

    @property
    def provenance(self) -> Provenance | None:
        """What `ucrg predict` noted beside the file, if that is what made it."""
        if not (self.path and self.path.suffix == ".npy" and provenance_path(self.path).exists()):
            return None
        return load_record(Provenance, provenance_path(self.path), "Run `ucrg predict` again.")


@dataclass(frozen=True)
class LabelField:
    """The field in which a cloud may have reference labels, and what their codes mean."""

    name: str
    legend: Legend


@dataclass(frozen=True)
class CloudInput:
    path: Path
    noise_codes: tuple[int, ...]
    units: StatedUnits = field(default_factory=StatedUnits)
    height_field: str | None = None
    label_field: LabelField | None = None
    sources: Mapping[str, SourceInput] = field(default_factory=dict)
    answers: Labels | None = None
    """What the user's label files say of its points, where a job has asked for that."""

    def scan(self) -> Scan:
        if not self.path.exists():
            raise UcrgError(
                f"{self.path}: it is missing: there is no such file. {nearest_name(self.path)}"
            )
        return Scan.open(self.path, self.units)

    def with_sources(self, *names: str) -> "CloudInput":
        """With only these of its sources."""
        return replace(self, sources={name: self.sources[name] for name in names})

    def files(self) -> Iterator[Path]:
        """The cloud, and every file that is read with it."""
        yield self.path
        for source in self.sources.values():
            yield from (source.path, provenance_path(source.path)) if source.path else ()
            yield from filter(None, [source.offset_file])

    @property
    def settings(self) -> object:
        """How it is read, wherever its files are."""
        specs = {name: (source.spec, source.legend) for name, source in self.sources.items()}
        settings = self.noise_codes, self.units, self.height_field, self.label_field, specs
        if not (own := self.answers):
            return settings
        return *settings, hashlib.sha256(own.rows.tobytes() + own.classes.tobytes()).hexdigest()

    @property
    def trained_source(self) -> str | None:
        """A source whose model learnt from this cloud, if there is one."""
        notes = ((name, source.provenance) for name, source in self.sources.items())
        return next((n for n, note in notes if note and note.trained_on_this_cloud_as), None)

    def refuse_if_trained_on(self) -> None:
        if source := self.trained_source:
            raise UcrgError(
                f"{self.path}: source '{source}' was trained on this cloud, so its reliability and "
                "scores here would be inflated. Use plots that it has not seen."
            )
