"""A study with its paths resolved: the plain inputs of each of its clouds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ucrg.align.answers import Answers, KnownPoints, match_answers
from ucrg.align.inputs import CloudInput, LabelField, SourceInput
from ucrg.core.errors import UcrgError, suggestion
from ucrg.core.legend import Legend
from ucrg.fusion.options import FusionOptions
from ucrg.io.formats import CLOUD_SUFFIXES
from ucrg.io.labels import LabelFile, read_label_file
from ucrg.io.paths import AnyPath, Identity, distinct, identity, nearest_name
from ucrg.study.paths import expand, filled, label_files_in, read_split, resolve
from ucrg.study.schema import StudyFile


@dataclass(frozen=True)
class Study:
    path: Path
    file: StudyFile

    @staticmethod
    def open(path: AnyPath, sources: Sequence[str] = ()) -> "Study":
        """Read a study file, or the ucrg.toml of a folder; with only these `sources`, if any."""
        path = Path(path) / "ucrg.toml" if Path(path).is_dir() else Path(path)
        file = StudyFile.read(path)
        if missing := [name for name in sources if name not in file.sources]:
            raise UcrgError(
                f"{path}: it has no source '{missing[0]}'. {suggestion(missing[0], file.sources)}"
            )
        kept = {name: file.sources[name] for name in sources}
        return Study(path, file.updated(sources=kept) if kept else file)

    def fault(self, problem: str) -> UcrgError:
        return UcrgError(f"{self.path}: {problem}")

    @cached_property
    def legend(self) -> Legend:
        return self.file.legend

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.file.sources)

    @property
    def options(self) -> FusionOptions:
        weights = {
            n: spec.weight for n, spec in self.file.sources.items() if spec.weight is not None
        }
        return self.file.fusion.overridden(weights=self.file.fusion.weights | weights)

    def clouds(self, role: str, required: bool = True) -> list[CloudInput]:
        return [self.cloud(path) for path in self.paths(role, required)]

    def label_files(self) -> list[Path]:
        """In the order in which they count: a later answer replaces an earlier one."""
        for path in (found := self._label_paths()):
            if not path.exists():
                raise self.fault(
                    f"'{path}' in clouds.labels is missing: there is no such file or folder. "
                    f"{nearest_name(path)} A folder for labels may be empty, but must exist."
                )
        return found

    def _label_paths(self) -> list[Path]:
        base, listed = self.path.parent, self.file.clouds.labels
        return distinct(path for written in listed for path in label_files_in(base, written))

    def answer_clouds(self) -> list[CloudInput]:
        """The clouds whose points the label files answer."""
        return self.clouds("query")

    def read_labels(self, path: Path) -> LabelFile:
        """One of its `label_files`."""
        file = read_label_file(path, self.legend, self.file.clouds.label_field)
        if "check" in file.columns:
            raise UcrgError(
                f"{path}: it is a check sample from `ucrg sample` (it has the column 'check'), and "
                "a map that learnt from it could no longer be assessed by it. Move it out of "
                "clouds.labels."
            )
        return file

    def read_answers(self, known: KnownPoints | None = None) -> Answers:
        """Read the label files as they are now, and find each label's point."""
        files = [self.read_labels(path) for path in self.label_files()]
        clouds = self.answer_clouds() if files else []
        return match_answers(files, clouds, known, self.file.clouds.tiled)

    @cached_property
    def answers(self) -> Answers:
        """Read and matched once, for all the steps of a job."""
        return self.read_answers()

    def lists(self, role: str) -> bool:
        """Whether it names any cloud for a role, even one that is missing."""
        return bool(getattr(self.file.clouds, role) or self._paths[role])

    def cloud(self, path: Path) -> CloudInput:
        """Any cloud, to be read as this study says."""
        keys, base, sources = self.file.clouds, self.path.parent, {}
        for name, table in self.file.sources.items():
            spec = table.spec
            offset_file = filled(spec.offset, path, base) if isinstance(spec.offset, str) else None
            file = self._source_path(name, path)
            sources[name] = SourceInput(file, spec, self.legend, offset_file)
        labels = LabelField(keys.label_field, self.legend)
        return CloudInput(
            path, self.legend.noise_codes, keys.units, keys.height_field, labels, sources
        )

    def paths(self, role: str, required: bool = True) -> list[Path]:
        """The "calibration", "query" or "training" clouds."""
        found = self._paths[role]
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
    def _paths(self) -> dict[str, list[Path]]:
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

    def _source_path(self, source: str, cloud: Path) -> Path | None:
        """Where `source` keeps its prediction for `cloud`, whether or not the file exists."""
        table = self.file.sources[source]
        if table.files and (listed := self._listed_files[source].get(identity(cloud))):
            return listed
        if table.path:
            return filled(table.path, cloud, self.path.parent)
        return None if table.files or table.model else cloud

    @cached_property
    def _listed_files(self) -> dict[str, dict[Identity, Path]]:
        base = self.path.parent
        return {
            name: {identity(resolve(base, c)): resolve(base, f) for c, f in table.files.items()}
            for name, table in self.file.sources.items()
        }

    def files(self, models: bool = True) -> Iterator[Path]:
        """Every file that the study reads, with or without its trained `models`."""
        yield self.path
        if self.file.clouds.split:
            yield resolve(self.path.parent, self.file.clouds.split)
        yield from self._paths["training"]
        yield from self._label_paths()
        for path in (*self._paths["calibration"], *self._paths["query"]):
            yield from self.cloud(path).files()
        for table in self.file.sources.values():
            for written in (*table.training, *filter(None, [table.model] * models)):
                yield from expand(self.path.parent, written)

    def refuse_shared_files(self) -> None:
        """Two clouds cannot have one prediction, though equal point counts could hide that."""
        for name, table in self.file.sources.items():
            owners: dict[Identity, Path] = {}
            for cloud in (*self._paths["query"], *self._paths["calibration"]) if table.path else ():
                path = self._source_path(name, cloud) or cloud
                if path.exists() and (other := owners.setdefault(identity(path), cloud)) != cloud:
                    raise self.fault(
                        f"source '{name}' reads {path} for both {other} and {cloud}. Put {{name}}, "
                        "and where names repeat {folder}, in its path."
                    )
