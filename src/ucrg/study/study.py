"""A study with its paths resolved: which clouds there are, and each source's file for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ucrg.align.aligned import Aligned, SourceFile
from ucrg.align.decoder import Decoder, infer_reading
from ucrg.align.fitted_fields import naming_lost_columns
from ucrg.align.layout import Layout, find_field, find_layout
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.legend import Legend
from ucrg.core.names import find
from ucrg.core.reading import Reading
from ucrg.fusion.options import FusionOptions
from ucrg.io.formats import CLOUD_SUFFIXES, open_points
from ucrg.io.paths import AnyPath, Identity, distinct, identity, provenance_path
from ucrg.io.stored import load_record
from ucrg.sources.provenance import Provenance
from ucrg.study.missing import nearest_name
from ucrg.study.paths import expand, read_split, resolve
from ucrg.study.schema import StudyFile
from ucrg.study.templates import filled


@dataclass(frozen=True)
class Study:
    path: Path
    file: StudyFile

    @staticmethod
    def open(path: AnyPath) -> "Study":
        """Read a study file, or the ucrg.toml of a folder."""
        path = Path(path) / "ucrg.toml" if Path(path).is_dir() else Path(path)
        return Study(path, StudyFile.read(path))

    def fault(self, problem: str) -> UcrgError:
        return UcrgError(f"{self.path}: {problem}")

    @cached_property
    def legend(self) -> Legend:
        return self.file.legend

    @property
    def sources(self) -> tuple[str, ...]:
        if not self.file.sources:
            raise self.fault('it has no source. Add a [sources.NAME] table with path = "...".')
        return tuple(self.file.sources)

    @property
    def options(self) -> FusionOptions:
        weights = {
            n: spec.weight for n, spec in self.file.sources.items() if spec.weight is not None
        }
        return self.file.fusion.overridden(weights=self.file.fusion.weights | weights)

    def clouds(self, role: str, required: bool = True) -> list[Path]:
        """The "calibration", "query" or "training" clouds."""
        found = self._clouds[role]
        for written in getattr(self.file.clouds, role) if required else ():
            path, listed = resolve(self.path.parent, written), expand(self.path.parent, written)
            if not listed:
                raise self.fault(
                    f"no cloud matches '{written}' in clouds.{role}. {nearest_name(path)}"
                )
            # One query file among others fails alone, like any other fault in it.
            fails_alone = role == "query" and path.suffix.lower() in CLOUD_SUFFIXES
            if not listed[0].exists() and not (fails_alone and any(map(Path.exists, found))):
                raise self.fault(
                    f"'{written}' in clouds.{role} is missing: there is no such file or folder. "
                    f"{nearest_name(path)}"
                )
        if required and not found:
            raise self.fault(f'it lists no {role} cloud. Add {role} = ["..."] under [clouds].')
        return found

    @cached_property
    def _clouds(self) -> dict[str, list[Path]]:
        base, clouds = self.path.parent, self.file.clouds
        split = read_split(resolve(base, clouds.split)) if clouds.split else {}
        found: dict[str, list[Path]] = {}
        role_of: dict[Identity, str] = {}
        for role in ("training", "calibration", "query"):
            listed = [path for written in getattr(clouds, role) for path in expand(base, written)]
            found[role] = distinct([*listed, *split.get(role, [])])
            for path in found[role]:
                if (other := role_of.setdefault(identity(path), role)) != role:
                    raise self.fault(
                        f"{path} is listed as both {other} and {role}, which would flatter the "
                        "scores. Keep it in one list."
                    )
        return found

    def source_path(self, source: str, cloud: Path) -> Path:
        """Where `source` keeps its prediction for `cloud`, whether or not the file exists."""
        spec = self.file.sources[source]
        if listed := self._listed_files[source].get(identity(cloud)):
            return listed
        if spec.path:
            return filled(spec.path, cloud, self.path.parent)
        if spec.files:
            raise self.fault(f"sources.{source}.files has no entry for {cloud}. Add one.")
        return cloud

    @cached_property
    def _listed_files(self) -> dict[str, dict[Identity, Path]]:
        base = self.path.parent
        return {
            name: {identity(resolve(base, c)): resolve(base, f) for c, f in spec.files.items()}
            for name, spec in self.file.sources.items()
        }

    def files_of(self, cloud: Path) -> Iterator[Path]:
        """`cloud`, and every file that is read with it."""
        yield cloud
        for name, spec in self.file.sources.items():
            if spec.path or not spec.files or identity(cloud) in self._listed_files[name]:
                yield (path := self.source_path(name, cloud))
                yield provenance_path(path)
            if isinstance(spec.offset, str):
                yield filled(spec.offset, cloud, self.path.parent)

    def inputs(self, models: bool = True) -> Iterator[Path]:
        """Every file that the study reads, with or without its trained `sources`."""
        yield self.path
        if self.file.clouds.split:
            yield resolve(self.path.parent, self.file.clouds.split)
        yield from self._clouds["training"]
        for cloud in (*self._clouds["calibration"], *self._clouds["query"]):
            yield from self.files_of(cloud)
        for spec in self.file.sources.values():
            for written in (*spec.training, *filter(None, [spec.model] * models)):
                yield from expand(self.path.parent, written)

    def refuse_shared_files(self, clouds: Sequence[Path]) -> None:
        """Two clouds cannot have one prediction, though equal point counts could hide that."""
        for name, spec in self.file.sources.items():
            owners: dict[Identity, Path] = {}
            for cloud in clouds if spec.path else ():
                path = self.source_path(name, cloud)
                if path.exists() and (other := owners.setdefault(identity(path), cloud)) != cloud:
                    raise self.fault(
                        f"source '{name}' reads {path} for both {other} and {cloud}. Put {{name}}, "
                        "and where names repeat {folder}, in its path."
                    )

    def provenance(self, source: str, cloud: Path) -> Provenance | None:
        """What `ucrg predict` noted beside the source's file, if that is what made it."""
        note = provenance_path(path := self.source_path(source, cloud))
        if path.suffix != ".npy" or not note.exists():
            return None
        return load_record(Provenance, note, "Run `ucrg predict` again.")

    def trained_on(self, cloud: Path) -> str | None:
        """A source whose model learnt from `cloud`, if there is one."""
        notes = {name: self.provenance(name, cloud) for name in self.sources}
        return next(
            (name for name, note in notes.items() if note and note.trained_on_this_cloud_as), None
        )

    def refuse_training_cloud(self, cloud: Path) -> None:
        if source := self.trained_on(cloud):
            raise UcrgError(
                f"{cloud}: source '{source}' was trained on this cloud, so its reliability and "
                "scores here would be inflated. Use plots that it has not seen."
            )

    def scan(self, cloud: Path) -> Scan:
        if not cloud.exists():
            raise UcrgError(f"{cloud}: it is missing: there is no such file. {nearest_name(cloud)}")
        return Scan.open(cloud, self.file.clouds.units)

    def label_field(self, scan: Scan) -> str | None:
        """The field that holds `scan`'s labels. Bare "x y z label" text needs no key for it."""
        bare = scan.file.tables.get("", ())
        wanted = self.file.clouds.label_field
        return (
            bare[3] if len(bare) == 4 and not wanted.isdecimal() else find_field(scan.file, wanted)
        )

    def layouts(self, scan: Scan, readings: Mapping[str, Reading] = {}) -> dict[str, Layout]:
        """Open each source's file for `scan`. With `readings`, a fault names lost columns."""
        layouts = {}
        for name in self.sources:
            path, cloud = self.source_path(name, scan.file.path), scan.file
            if not path.is_file():
                raise cloud.fault(
                    f"source '{name}' has no file {path}. Run that model on this cloud, or mend "
                    f"the path in [sources.{name}]."
                )
            file = cloud if identity(path) == identity(cloud.path) else open_points(path)
            spec, note = self.file.sources[name], self.provenance(name, cloud.path)
            if note and note.classes != self.legend.names and not spec.classes:
                spec = spec.updated(classes=self._by_name(name, note.classes))
            with naming_lost_columns(file, readings.get(name)):
                layouts[name] = find_layout(file, spec, self.legend)
            if file is cloud and (labels := self.label_field(scan)) in layouts[name].fields:
                raise self.fault(
                    f"source '{name}' reads '{labels}' of the cloud itself, which is the "
                    "reference. Give the source a path, or another label_field."
                )
        return layouts

    def _by_name(self, source: str, classes: Sequence[str]) -> dict[str, str]:
        """Its columns' classes. If all of them were renamed, they are taken in order."""
        strange = [name for name in classes if not find(name, self.legend.names)]
        if len(strange) == len(classes) == len(self.legend):
            return {}
        if strange:
            raise self.fault(
                f"source '{source}' was trained on the classes {listing(classes)}, and the study "
                f"has no '{strange[0]}'. Say what each of its columns means with classes."
            )
        return {str(column): name for column, name in enumerate(classes)}

    def infer_reading(self, layouts: Sequence[Mapping[str, Layout]]) -> dict[str, Reading]:
        """How to read each source, from its `layouts` for some clouds."""
        return {
            name: infer_reading([own[name] for own in layouts], spec, self.legend)
            for name, spec in self.file.sources.items()
        }

    def align(
        self,
        scan: Scan,
        readings: Mapping[str, Reading],
        layouts: Mapping[str, Layout] | None = None,
    ) -> Aligned:
        """`scan` with its sources, in the order of `readings`."""
        layouts, files = layouts or self.layouts(scan, readings), {}
        for name, reading in readings.items():
            decoder = Decoder(layouts[name], reading, self.file.sources[name], self.legend)
            files[name] = SourceFile(
                decoder, self._offset(name, scan.file.path), decoder.spec.check_order
            )
        return Aligned(scan, files)

    def _offset(self, source: str, cloud: Path) -> Array | None:
        offset = self.file.sources[source].offset
        if not isinstance(offset, str):
            return None if offset is None else np.array(offset)
        file = open_points(filled(offset, cloud, self.path.parent))
        values = file.sample(list(file.fields)).ravel()
        if len(values) != 3:
            raise file.fault(f"it holds {len(values)} numbers, expected an offset: x, y and z.")
        return values
