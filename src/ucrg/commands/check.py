"""`ucrg check`: every fault that `run` would meet, and how each source will be read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ucrg.align.answers import Answers, match_answers
from ucrg.align.decoder import Decoder
from ucrg.align.inputs import CloudInput
from ucrg.align.opening import infer_readings
from ucrg.align.reader import CloudReader
from ucrg.align.spec import names_of
from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.core.record import Record
from ucrg.core.table import Cell, Table
from ucrg.fusion.fusion import check_options
from ucrg.io.base import Chunk
from ucrg.io.paths import AnyPath
from ucrg.jobs.answered import counted, warn_of_unread
from ucrg.jobs.calibrating import FOR_DEGREES, SourceChecks
from ucrg.jobs.faults import Faults
from ucrg.jobs.fitting import NoLabelsError, require_evidence
from ucrg.jobs.output import Output
from ucrg.jobs.query import query_outputs
from ucrg.jobs.rehearsal import Rehearsal, rehearse
from ucrg.report.tables import labels_table
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study

_COLUMNS = {
    "Clouds": ("cloud", "role", "points", "unit", "labels"),
    "Sources": ("source", "kind of score", "columns or codes"),
    "Matching": ("source", "cloud", "matched by", "coverage %"),
}


class Check(Record):
    """What `check` found. `run` takes the study if there are no `faults` and it `has_query`.

    Attributes:
        faults: One that many files share is one message.
        lacks_only_labels: Whether the one fault is that some points must be labelled first.
        has_query: Whether it lists clouds to label. `fit` and `compare` can do without.
    """

    tables: tuple[Table, ...]
    faults: tuple[str, ...]
    lacks_only_labels: bool = False
    has_query: bool = True


def check(study: AnyPath, *, progress: Progress = SILENT) -> Check:
    """Go through `run` without learning or writing, and collect all faults, not just the first."""
    opened = Study.open(study)
    warn_of_passed_over_in(opened, ("training", "calibration", "query"), progress)
    checker = _Checker(opened, progress)
    answers, faults = checker.study_and_labels(), checker.faults
    if faults.errors:
        checker.apart()
    else:
        try:
            rehearsal = rehearse(opened, progress)
        except UcrgError as error:
            checker.apart()
            # The same fault, as met with all sources at once, may be in other words.
            subject = str(error).partition(": ")[0]
            if not any(message.startswith(f"{subject}: ") for message in faults.errors):
                faults.add(error)
        else:
            checker.after(rehearsal)
    tables = [
        Table(title=title, columns=_COLUMNS[title], rows=rows, keys=1 + (title == "Matching"))
        for title, rows in checker.in_order().items()
        if rows
    ]
    if answers.files:
        tables.append(labels_table(counted(answers, opened.legend)))
    return Check(
        tables=tables,
        faults=faults.grouped(),
        lacks_only_labels=[*map(type, faults.errors.values())] == [NoLabelsError],
        has_query=opened.lists("query"),
    )


class _Checker:
    def __init__(self, study: Study, progress: Progress) -> None:
        self._study, self._progress, self.faults = study, progress, Faults()
        self._plots = study.clouds("calibration", required=False)
        self._query = study.clouds("query", required=False)
        self._rows: dict[str, list[tuple[Cell, ...]]] = {"Clouds": [], "Matching": []}
        made = {name: table.model for name, table in study.file.sources.items() if table.model}
        self._sources = {n: (n, f"made by the model {own}", None) for n, own in made.items()}
        self._in_files = [name for name in study.sources if name not in made]
        self._read: dict[str, tuple[Cell, ...]] = {}

    def in_order(self) -> dict[str, list[tuple[Cell, ...]]]:
        """The rows of each table, with the sources as the study lists them."""
        order, sources = self._study.sources, self._read | self._sources
        return {
            "Clouds": self._rows["Clouds"],
            "Sources": [sources[name] for name in order if name in sources],
            "Matching": sorted(self._rows["Matching"], key=lambda row: order.index(str(row[0]))),
        }

    def study_and_labels(self) -> Answers:
        """The faults that show without reading a cloud's sources; and the sound files' answers."""
        study, faults = self._study, self.faults
        if study.lists("calibration"):
            with faults.noting():
                study.paths("calibration")
        if study.lists("query") or not study.lists("calibration"):
            with faults.noting():
                query_outputs(study, Path(), Output())
        with faults.noting():
            study.refuse_shared_files()
        with faults.noting():
            check_options(study.options, study.sources, study.legend.names)
        warn_of_unread(study, self._progress)
        try:
            answers = study.answers
        except UcrgError as error:
            known = len(faults.errors)
            answers = self._sound_answers()
            if len(faults.errors) == known:
                faults.add(error)
        else:
            with faults.noting():
                require_evidence(study, study.options)
        for note in answers.notes:
            self._progress.warn(note)
        return answers

    def _sound_answers(self) -> Answers:
        """Each file alone, so that one's fault hides no other's."""
        study, sound = self._study, []
        match = partial(match_answers, clouds=self._query, tiled=study.file.clouds.tiled)
        with self.faults.noting():
            for path in study.label_files():
                with self.faults.noting([path]):
                    match([file := study.read_labels(path)])
                    sound.append(file)
        return match(sound)

    def after(self, rehearsal: Rehearsal) -> None:
        """The query clouds, once the plots are known to be sound."""
        readings = {name: rehearsal.readings[name] for name in self._in_files}
        for cloud, record in zip(self._plots, rehearsal.plots, strict=True):
            reader = CloudReader(cloud, readings)
            self._note_cloud(reader, "calibration", None)
            self._note_sources(reader, record)
        self._progress.begin("Checking the query clouds", len(self._query))
        for cloud in self._query:
            try:
                self._read_query(rehearsal.open(cloud), as_cloud=True)
            except UcrgError as error:
                known = len(self.faults.errors)
                self._query_apart(rehearsal, cloud)
                if len(self.faults.errors) == known:
                    self.faults.add(error, cloud.files())
            self._progress.advance(1)

    def _query_apart(self, rehearsal: Rehearsal, cloud: CloudInput) -> None:
        with self.faults.noting([cloud.path]):
            self._read_query(rehearsal.open(cloud.with_sources()), as_cloud=True)
            for name in self._in_files:
                with self.faults.noting(cloud.files(), name):
                    self._read_query(rehearsal.open(cloud.with_sources(name)), as_cloud=False)

    def _read_query(self, reader: CloudReader, as_cloud: bool) -> None:
        aligned = (chunk for chunk, _ in reader.batches())
        for chunk in aligned if reader.aligned.files else reader.scan.file.chunks():
            if as_cloud and reader.reference.field:
                reader.reference.labels(chunk)
        if as_cloud:
            self._note_cloud(reader, "query", reader.reference.why_not_scored)
        self._note_sources(reader, reader.record)

    def apart(self) -> None:
        """Each cloud and each source alone, so that one fault hides no other."""
        count = len(self._plots) + len(self._query)
        self._progress.begin("Checking", count * (1 + len(self._in_files)))
        for role, clouds in (("calibration", self._plots), ("query", self._query)):
            for cloud in clouds:
                with self._step([cloud.path]):
                    self._cloud(cloud, role)
        checks = SourceChecks()
        for name in self._in_files:
            plots, query = (
                [c.with_sources(name) for c in own] for own in (self._plots, self._query)
            )
            self._source(name, plots, query, checks)
        for fault in checks.order.faults():
            self.faults.add(fault, (path for plot in self._plots for path in plot.files()))
        for fault in checks.mapping_faults():
            self.faults.add(fault)

    @contextmanager
    def _step(self, files: Sequence[Path], source: str = "") -> Iterator[None]:
        with self.faults.noting(files, source):
            yield
        self._progress.advance(1)

    def _cloud(self, cloud: CloudInput, role: str) -> None:
        reader = CloudReader(cloud, {})
        scan, reference = reader.scan, reader.reference
        for chunk in scan.file.chunks():
            if reference.field or role == "calibration":
                reference.labels(chunk)
        if role == "calibration":
            reference.require_known_codes()
            reference.require_independent()
        if self._study.options.needs_distances:
            scan.require_metric("this method", FOR_DEGREES)
        self._note_cloud(reader, role, reference.why_not_scored)

    def _source(
        self,
        name: str,
        plots: Sequence[CloudInput],
        query: Sequence[CloudInput],
        checks: SourceChecks,
    ) -> None:
        def watch(reader: CloudReader, chunk: Chunk, values: Mapping[str, Array]) -> Array:
            checks.add(reader, values, labels := reader.reference.labels(chunk))
            return labels

        sound = []
        for cloud in plots or query[:1]:
            with suppress(UcrgError):  # It is met again below.
                infer_readings([cloud])
                sound.append(cloud)
        readings = None
        with self.faults.noting():
            readings = infer_readings(sound) if sound else None
        for number, cloud in enumerate((*plots, *query)):
            if readings and number == len(plots):
                readings = checks.order.with_smoothness(readings)
            with self._step([*cloud.files()], name):
                reader = CloudReader(cloud, readings := readings or infer_readings([cloud]))
                self._note_sources(reader, None)
                if is_plot := number < len(plots):
                    cloud.refuse_if_trained_on()
                for _ in reader.batches(watcher=partial(watch, reader) if is_plot else None):
                    pass
                checks.finish(reader)
                self._note_sources(reader, reader.record)

    def _note_cloud(self, reader: CloudReader, role: str, why_not: str | None) -> None:
        use = "learnt from" if role == "calibration" else "scored against"
        labels = why_not or f"in '{reader.reference.field}', {use}"
        if role == "query" and not self._study.file.clouds.score_query:
            labels = "not read, since score_query = false"
        scan = reader.scan
        row = scan.file.path.name, role, scan.file.count, str(scan.units), labels
        self._rows["Clouds"].append(row)

    def _note_sources(self, reader: CloudReader, record: AlignedCloud | None) -> None:
        for name, file in reader.aligned.files.items():
            self._read.setdefault(name, (name, file.decoder.reading.kind, _meanings(file.decoder)))
            if record:
                found, cloud = record.sources[name], reader.cloud.path.name
                self._rows["Matching"].append(
                    (name, cloud, str(found.matching), 100 * found.coverage)
                )


def _meanings(decoder: Decoder) -> str:
    layout = decoder.layout
    if layout.is_subset:
        held, others = (" or ".join(names_of(layout.codes[c], decoder.legend)) for c in (1, 0))
        return f"its points = {held}, the rest = {others}"
    codes = {str(c): m for c, m in sorted(decoder.meanings.items()) if m or c in layout.codes}
    rest = {} if layout.rest is None else {"the rest": layout.rest}
    meanings = [*(layout.columns or codes).items(), *rest.items()]
    text = ", ".join(f"{key} = {' or '.join(names_of(m, decoder.legend))}" for key, m in meanings)
    return text if layout.columns else f"'{layout.label_field}': {text}"
