"""`ucrg check`: how each source will be read and aligned, without fitting or writing anything."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from ucrg.align.answers import match_answers
from ucrg.align.decoder import Decoder
from ucrg.align.inputs import CloudInput
from ucrg.align.opening import infer_readings
from ucrg.align.reader import CloudReader
from ucrg.align.spec import names_of
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.core.record import Record
from ucrg.core.table import Cell, Table
from ucrg.io.base import Chunk
from ucrg.io.paths import AnyPath
from ucrg.jobs.answered import counted, warn_of_unread
from ucrg.jobs.calibrating import FOR_DEGREES, SourceChecks
from ucrg.report.tables import labels_table
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study

_COLUMNS = {
    "Clouds": ("cloud", "role", "points", "unit", "labels"),
    "Sources": ("source", "kind of score", "columns or codes"),
    "Matching": ("source", "cloud", "matched by", "coverage %"),
}


class Check(Record):
    tables: tuple[Table, ...]
    faults: tuple[str, ...]


def check(study: AnyPath, *, progress: Progress = SILENT) -> Check:
    """Read every cloud with every source, and collect all faults instead of stopping at one."""
    opened, checker = Study.open(study), _Checker(progress)
    warn_of_passed_over_in(opened, ("training", "calibration", "query"), progress)
    clouds = {role: opened.clouds(role, required=False) for role in ("calibration", "query")}
    for role, listed in clouds.items():
        if listed or getattr(opened.file.clouds, role):
            with checker.noting_faults():
                opened.paths(role)
    if not any(clouds.values()) and not checker.faults:
        opened.paths("calibration")
    opened.refuse_shared_files()

    progress.begin("Checking", sum(map(len, clouds.values())) * (1 + len(opened.sources)))
    for role, listed in clouds.items():
        for cloud in listed:
            checker.cloud(cloud, role, opened.options.needs_distances)
    for name, table in opened.file.sources.items():
        if table.model:
            checker.rows["Sources"].append((name, f"made by the model {table.model}", None))
        else:  # Alone, so that one source's fault hides no other's.
            checker.source(name, *([c.with_sources(name) for c in own] for own in clouds.values()))
    tables = [
        Table(title=title, columns=_COLUMNS[title], rows=rows, keys=1 + (title == "Matching"))
        for title, rows in checker.rows.items()
        if rows
    ]
    if opened.file.clouds.labels:
        tables += checker.labels(opened)
    return Check(tables=tables, faults=[*checker.faults, *map(str, checker.checks.faults())])


class _Checker:
    def __init__(self, progress: Progress) -> None:
        self._progress, self.checks = progress, SourceChecks()
        self.faults: dict[str, None] = {}
        self.rows: dict[str, list[tuple[Cell, ...]]] = {title: [] for title in _COLUMNS}

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except UcrgError as error:
            self.faults[str(error)] = None
        self._progress.advance(1)

    def cloud(self, cloud: CloudInput, role: str, needs_distances: bool) -> None:
        with self.noting_faults():
            reader = CloudReader(cloud, {})
            scan, reference = reader.scan, reader.reference
            for chunk in scan.file.chunks():
                if reference.field or role == "calibration":
                    reference.labels(chunk)
            if role == "calibration":
                reference.require_known_codes()
                reference.require_independent()
            if needs_distances:
                scan.require_metric("this method", FOR_DEGREES)
            labels = reference.why_not_scored or f"in '{reference.field}'"
            row = cloud.path.name, role, scan.file.count, str(scan.units), labels
            self.rows["Clouds"].append(row)

    def source(self, name: str, plots: Sequence[CloudInput], query: Sequence[CloudInput]) -> None:
        sound = []
        for cloud in plots or query[:1]:
            with suppress(UcrgError):  # It is met again below.
                infer_readings([cloud])
                sound.append(cloud)
        readings, described = infer_readings(sound) if sound else None, False
        for number, cloud in enumerate((*plots, *query)):
            if readings and number == len(plots):
                readings = self.checks.order.with_smoothness(readings)
            with self.noting_faults():
                reader = CloudReader(cloud, readings := readings or infer_readings([cloud]))
                if not described:
                    decoder, described = reader.aligned.files[name].decoder, True
                    self.rows["Sources"].append((name, decoder.reading.kind, _meanings(decoder)))
                if number < len(plots):
                    cloud.refuse_if_trained_on()
                for _ in reader.batches(
                    watcher=partial(self._watch, reader) if number < len(plots) else None
                ):
                    pass
                self.checks.finish(reader)
                found = reader.aligned.alignments[name]
                row = name, cloud.path.name, str(found.matching), 100 * found.coverage
                self.rows["Matching"].append(row)

    def labels(self, study: Study) -> list[Table]:
        """The table of the labels in those files that have no fault."""
        files, clouds, tiled = [], study.clouds("query", required=False), study.file.clouds.tiled
        warn_of_unread(study, self._progress)
        with self.noting_faults():
            for path in study.label_files():
                with self.noting_faults():
                    files.append(study.read_labels(path))
        try:
            answers = match_answers(files, clouds, tiled=tiled)
        except UcrgError:  # Now each alone, so that one file's fault hides no other's.
            sound = []
            for file in files:
                with self.noting_faults():
                    match_answers([file], clouds, tiled=tiled)
                    sound.append(file)
            answers = match_answers(sound, clouds, tiled=tiled)
        for note in answers.notes:
            self._progress.warn(note)
        return [labels_table(counted(answers, study.legend))]

    def _watch(self, reader: CloudReader, chunk: Chunk, values: Mapping[str, Array]) -> Array:
        self.checks.add(reader, values, labels := reader.reference.labels(chunk))
        return labels


def _meanings(decoder: Decoder) -> str:
    layout = decoder.layout
    codes = {str(c): m for c, m in sorted(decoder.meanings.items()) if m or c in layout.codes}
    rest = {} if layout.rest is None else {"the rest": layout.rest}
    meanings = [*(layout.columns or codes).items(), *rest.items()]
    text = ", ".join(f"{key} = {' or '.join(names_of(m, decoder.legend))}" for key, m in meanings)
    return text if layout.columns else f"'{layout.label_field}': {text}"
