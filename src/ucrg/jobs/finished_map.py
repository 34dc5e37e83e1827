"""The folder that `run` or `apply` wrote, read back. It may have been moved since."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ucrg.align.cloud_names import CloudLookup, cloud_names
from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.legend import Legend
from ucrg.core.names import CLASS_FIELD, CONFIDENCE_FIELD, find
from ucrg.core.progress import Progress
from ucrg.evaluate.summary import CloudResult, Summary
from ucrg.io.base import Chunk
from ucrg.io.check_codes import short_digest
from ucrg.io.labels import USED_FILE, read_label_file
from ucrg.io.paths import AnyPath, nearest_name, output_names
from ucrg.io.stored import load_record
from ucrg.jobs.output import Output
from ucrg.study.schema import StudyFile

_REMEDY = "Name the folder that `ucrg run` or `ucrg apply` wrote."


@dataclass(frozen=True)
class MapCloud:
    """One labelled cloud at `path`. `name` is what a label file calls it."""

    name: str
    path: Path
    result: CloudResult


@dataclass(frozen=True)
class FinishedMap:
    root: Path
    summary: Summary
    study: StudyFile
    """As it was when the map was made."""

    @staticmethod
    def open(folder: AnyPath) -> "FinishedMap":
        root = Path(folder)
        if not root.is_dir():
            hint = _REMEDY if root.exists() else nearest_name(root)
            raise UcrgError(f"{root}: there is no such folder. {hint}")
        summary = load_record(Summary, root / "summary.json", _REMEDY)
        if not summary.clouds:
            raise UcrgError(f"{root}: no cloud was labelled, so there is no map. Run it again.")
        tables = {key: summary.settings.get(key, {}) for key in ("classes", "clouds", "sources")}
        return FinishedMap(root, summary, StudyFile.checked(**tables))

    @cached_property
    def legend(self) -> Legend:
        return self.study.legend

    @cached_property
    def clouds(self) -> list[MapCloud]:
        """In the order of their names."""
        results = self.summary.clouds
        names = cloud_names([*map(Path, (*(own.cloud for own in results), *self.summary.failures))])
        paths = map(self._moved, results, output_names([Path(own.output) for own in results]))
        return sorted(map(MapCloud, names, paths, results), key=lambda cloud: cloud.name)

    @cached_property
    def lookup(self) -> CloudLookup:
        return CloudLookup([Path(cloud.result.cloud) for cloud in self.clouds])

    @property
    def survey(self) -> int:
        """The same for every map of these clouds."""
        return short_digest([(cloud.name, cloud.result.points) for cloud in self.clouds])

    @property
    def stamp(self) -> list[str]:
        """Changes when the folder gets another map."""
        return [result.fingerprint for result in self.summary.clouds]

    @property
    def study_file(self) -> Path | None:
        """The one that the map was made from, unless it has gone since."""
        written = Path(self.summary.settings["study"])
        return next((own for own in (written, self.locate(str(written))) if own.is_file()), None)

    def warn_of_failures(self, progress: Progress) -> None:
        if failed := [Path(cloud).name for cloud in self.summary.failures]:
            progress.warn(
                f"the checks say nothing of the clouds that failed: {listing(failed, 6)}."
            )

    def files(self) -> list[Path]:
        return [self.root / "summary.json", self.root / USED_FILE, *(c.path for c in self.clouds)]

    def scan(self, cloud: MapCloud) -> Scan:
        stated, original = self.study.clouds.units, Path(cloud.result.cloud)
        scan = Scan.open(cloud.path, stated.for_copy_of(original))
        if scan.file.count != cloud.result.points:
            raise scan.file.fault(
                f"it has {scan.file.count:,} points, but had {cloud.result.points:,} when it was "
                "labelled. Put that file back, or make the map again."
            )
        return scan

    def classes(self, scan: Scan, chunk: Chunk) -> Array:
        """(N,) the map's class indices."""
        labels, unknown = self.legend.encode(chunk.column(self._field(scan, CLASS_FIELD)))
        if unknown := unknown - {NO_CLASS}:
            raise scan.file.fault(
                f"its field '{CLASS_FIELD}' holds the codes {listing(sorted(unknown))}, which "
                "are no class of this map. Make the map again."
            )
        return labels

    def confidence(self, scan: Scan, chunk: Chunk) -> Array:
        return chunk.column(self._field(scan, CONFIDENCE_FIELD))

    @cached_property
    def training_rows(self) -> list[Array]:
        """For each cloud, the rows that have the class which the user gave them."""
        path, rows = self.root / USED_FILE, [np.empty(0, np.int64)] * len(self.clouds)
        if USED_FILE in self.summary.older_files or not path.exists():
            return rows
        used = read_label_file(path, self.legend)
        if len(used) and not all(map(str.isdecimal, used.columns.get("row", [""]))):
            raise UcrgError(f"{path}: its column 'row' was edited. Make the map again.")
        for name in set(used.cloud):
            own = (used.cloud == name) & (used.classes != NO_CLASS)
            for index in self.lookup.called(name):
                rows[index] = np.union1d(rows[index], used.columns["row"][own].astype(np.int64))
        return rows

    def locate(self, written: str) -> Path:
        """A path of the summary. A relative one starts from where the job was started."""
        first = self.clouds[0]
        up = len(Path(first.result.output).parts)
        parents = first.path.absolute().parents
        started = parents[up - 1] / written if up <= len(parents) else Path(written)
        return started if started.exists() else Path(written)

    def _moved(self, result: CloudResult, shortest: Path) -> Path:
        parts = Path(result.output).parts
        tails = (Path(*parts[-depth:]) for depth in range(len(shortest.parts), len(parts) + 1))
        return self.root / next((t for t in tails if _is_in(self.root, t)), shortest)

    def _field(self, scan: Scan, name: str) -> str:
        """Text without a header has ucrg's columns last."""
        added = [c.name for c in Output(**self.summary.settings["output"]).columns(self.legend)]
        if bare := scan.file.tables.get(""):
            return bare[added.index(name) - len(added)]
        if found := find(name, scan.file.fields):
            return found
        raise scan.file.fault(f"it has lost its field '{name}'. Make the map again.")


def _is_in(root: Path, tail: Path) -> bool:
    return not tail.is_absolute() and (root / tail).is_file()


def at_rows(rows: Array, first: int, count: int) -> Array:
    """Of rising `rows`, those in a chunk of `count` points from the row `first`, as its own."""
    return rows[slice(*np.searchsorted(rows, [first, first + count]))] - first


def numbered(scan: Scan) -> Iterator[tuple[int, Chunk]]:
    """Each chunk, after the row of its first point."""
    first = 0
    for chunk in scan.file.chunks():
        yield first, chunk
        first += len(chunk)
