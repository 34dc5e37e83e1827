"""`ucrg check`: how each source will be read and aligned, without fitting or writing anything."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ucrg.align.aligned import Aligned
from ucrg.align.decoder import Decoder
from ucrg.align.mapping_check import MappingCheck
from ucrg.align.order_check import PlotOrder
from ucrg.align.spec import names_of
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.core.record import Record
from ucrg.core.table import Cell, Table
from ucrg.io.base import Chunk
from ucrg.io.paths import AnyPath
from ucrg.jobs.calibrating import FOR_DEGREES
from ucrg.jobs.reference import Reference
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


class Check(Record):
    tables: tuple[Table, ...]
    faults: tuple[str, ...]


def check(study: AnyPath, *, progress: Progress = SILENT) -> Check:
    """Read every cloud with every source, and collect all faults instead of stopping at one."""
    opened = Study.open(study)
    warn_of_passed_over_in(opened, ("training", "calibration", "query"), progress)
    checker = _Checker(opened)
    clouds = {role: opened.clouds(role, required=False) for role in ("calibration", "query")}
    for role, listed in clouds.items():
        if listed or getattr(opened.file.clouds, role):
            checker.listed(role)
    everything = [*clouds["calibration"], *clouds["query"]]
    if not everything and not checker.result().faults:
        opened.clouds("calibration")
    opened.refuse_shared_files(everything)

    progress.begin("Checking", len(everything) * (1 + len(opened.sources)))
    for role, listed in clouds.items():
        for cloud in listed:
            checker.cloud(cloud, role)
            progress.advance(1)
    for name in opened.sources:
        checker.source(name, clouds["calibration"], clouds["query"], progress)
    return checker.result()


class _Checker:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._faults: dict[str, None] = {}
        self._clouds: list[tuple[Cell, ...]] = []
        self._sources: list[tuple[Cell, ...]] = []
        self._matches: list[tuple[Cell, ...]] = []
        self._order = PlotOrder()

    def listed(self, role: str) -> None:
        try:
            self._study.clouds(role)
        except UcrgError as error:
            self._faults[str(error)] = None

    def cloud(self, cloud: Path, role: str) -> None:
        try:
            scan = self._study.scan(cloud)
            reference = Reference(self._study, scan)
            for chunk in scan.file.chunks():
                if reference.field or role == "calibration":
                    reference.labels(chunk)
            if role == "calibration":
                reference.require_known_codes()
                reference.require_independent()
            if self._study.options.uses_geometry:
                scan.require_metric("this method", FOR_DEGREES)
            labels = reference.why_not_scored or f"in '{reference.field}'"
            self._clouds.append((cloud.name, role, scan.file.count, str(scan.units), labels))
        except UcrgError as error:
            self._faults[str(error)] = None

    def source(self, name: str, plots: list[Path], query: list[Path], progress: Progress) -> None:
        spec = self._study.file.sources[name]
        if spec.model:
            self._sources.append((name, f"made by the model {spec.model}", None))
            return
        alone = Study(self._study.path, self._study.file.updated(sources={name: spec}))
        layouts = []
        for cloud in plots or query[:1]:
            with suppress(UcrgError):  # It is met again below.
                layouts.append(alone.layouts(alone.scan(cloud)))
        readings, mapping = alone.infer_reading(layouts) if layouts else None, None
        for cloud in (*plots, *query):
            if readings and cloud in query[:1]:
                readings = self._order.with_smoothness(readings)
            try:
                scan = alone.scan(cloud)
                readings = readings or alone.infer_reading([alone.layouts(scan)])
                aligned = alone.align(scan, readings)
                if mapping is None:
                    mapping = MappingCheck(decoder := aligned.files[name].decoder)
                    self._sources.append((name, decoder.reading.kind, _meanings(decoder)))
                if cloud in plots:
                    alone.refuse_training_cloud(cloud)
                self._read(aligned, name, mapping if cloud in plots else None)
            except UcrgError as error:
                self._faults[str(error)] = None
            progress.advance(1)
        try:
            if mapping and spec.check_mapping:
                mapping.check(name)
        except UcrgError as error:
            self._faults[str(error)] = None

    def _read(self, aligned: Aligned, name: str, mapping: MappingCheck | None) -> None:
        reference = Reference(self._study, aligned.scan)

        def watch(chunk: Chunk, values: Mapping[str, Array]) -> Array | None:
            if not mapping:
                return None
            mapping.add(
                aligned.files[name].decoder, values[name], labels := reference.labels(chunk)
            )
            return labels

        for _ in aligned.pools(watcher=watch):
            pass
        self._order.add(aligned.scan.file.path, aligned.by_row, aligned.sample)
        found = aligned.alignments[name]
        self._matches.append(
            (name, aligned.scan.file.path.name, str(found.matching), 100 * found.coverage)
        )

    def result(self) -> Check:
        tables = [
            Table(
                title="Clouds",
                columns=("cloud", "role", "points", "unit", "labels"),
                rows=self._clouds,
            ),
            Table(
                title="Sources",
                columns=("source", "kind of score", "columns or codes"),
                rows=self._sources,
            ),
            Table(
                title="Matching",
                columns=("source", "cloud", "matched by", "coverage %"),
                rows=self._matches,
                keys=2,
            ),
        ]
        faults = [*self._faults, *map(str, self._order.faults())]
        return Check(tables=[table for table in tables if table.rows], faults=faults)


def _meanings(decoder: Decoder) -> str:
    layout = decoder.layout
    codes = {str(c): m for c, m in sorted(decoder.meanings.items()) if m or c in layout.codes}
    rest = {} if layout.rest is None else {"the rest": layout.rest}
    meanings = [*(layout.columns or codes).items(), *rest.items()]
    text = ", ".join(f"{key} = {' or '.join(names_of(m, decoder.legend))}" for key, m in meanings)
    return text if layout.columns else f"'{layout.label_field}': {text}"
