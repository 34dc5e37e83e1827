"""Reading the calibration plots with their sources, and checking the sources on their labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ucrg.align.decoder import UnknownCodesError
from ucrg.align.inputs import CloudInput
from ucrg.align.mapping_check import MappingCheck
from ucrg.align.opening import infer_readings
from ucrg.align.order.clouds import PlotOrder
from ucrg.align.reader import CloudReader
from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.labels import Labels
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.jobs.labelled import read_labelled, require_height_field, share_to_keep
from ucrg.learn.attributes import ALL_FIELDS

FOR_DEGREES = ", or use a method that ignores where points are, such as tuned"


class SourceChecks:
    """The sources' row order and class mappings, judged on all the calibration plots together."""

    def __init__(self) -> None:
        self.order = PlotOrder()
        self._mappings: dict[str, MappingCheck] = {}

    def add(self, reader: CloudReader, values: Mapping[str, Array], column: Array) -> None:
        labels = Labels.of_column(column)
        for name, file in reader.aligned.files.items():
            if file.decoder.spec.check_mapping:
                check = self._mappings.setdefault(name, MappingCheck(file.decoder))
                check.add(file.decoder, values[name], labels)

    def finish(self, reader: CloudReader) -> None:
        self.order.add(reader.cloud.path, reader.aligned.by_row, reader.aligned.sample)

    def mapping_faults(self) -> Iterator[UcrgError]:
        return filter(None, (check.fault(name) for name, check in self._mappings.items()))

    def faults(self) -> Iterator[UcrgError]:
        yield from self.order.faults()
        yield from self.mapping_faults()


@dataclass(frozen=True)
class LabelledClouds:
    """In the order asked for, with how their sources were read."""

    readings: Mapping[str, Reading]
    labelled: Sequence[LabelledPoints]
    records: Sequence[AlignedCloud]


def read_labelled_clouds(
    clouds: Sequence[CloudInput],
    progress: Progress,
    *,
    needs_coordinates: bool = False,
    needs_distances: bool = False,
    max_points: int | None = None,
    readings: Mapping[str, Reading] | None = None,
) -> LabelledClouds:
    """Without `readings` these are calibration plots, which settle how each source is read.

    Args:
        needs_distances: Whether coordinates must be true metres, and come with heights.
        max_points: About how many to keep of all the clouds together.
    """
    checks = None if readings else SourceChecks()
    readings, total = readings or infer_readings(clouds), 0
    opened = partial(
        CloudReader,
        readings=readings,
        coordinates=needs_coordinates,
        height=needs_distances,
        optional=ALL_FIELDS if needs_distances else (),
    )
    for reader in map(opened, clouds):  # No fault in a header should wait for the reading.
        reader.cloud.refuse_if_trained_on()
        total += reader.scan.file.count
        if needs_distances:
            reader.scan.require_metric("this method", FOR_DEGREES)
    if needs_distances:
        require_height_field(clouds)

    progress.begin("Reading labelled plots", total)
    share, labelled, records = share_to_keep(total, max_points), [], []
    for reader in map(opened, clouds):
        check = partial(checks.add, reader) if checks else None
        try:
            labelled.append(read_labelled(reader, share, lambda p: progress.advance(len(p)), check))
        except (
            UnknownCodesError
        ) as error:  # Codes that are one off get the mapping that mends them.
            raise next(checks.mapping_faults(), error) if checks else error from None
        reader.reference.require_independent()
        if checks:
            checks.finish(reader)
        records.append(reader.record)
    if checks:
        for fault in checks.faults():
            raise fault
        readings = checks.order.with_smoothness(readings)
    return LabelledClouds(readings, labelled, records)


def with_answered_points(
    plots: LabelledClouds | None,
    clouds: Sequence[CloudInput],
    progress: Progress,
    needs_distances: bool,
) -> LabelledClouds:
    """The `plots`, if any, and then the answered points of each of the query `clouds`.

    Answers are often chosen where the sources fail, so the sources are not checked on them.
    """
    readings = plots.readings if plots else infer_readings(clouds)
    optional = ALL_FIELDS if needs_distances else ()
    labelled = [*plots.labelled] if plots else []
    progress.begin("Reading the answered points", sum(c.scan().file.count for c in clouds))
    for cloud in clouds:
        cloud.refuse_if_trained_on()
        reader = CloudReader(cloud, readings, height=needs_distances, optional=optional)
        if needs_distances:
            reader.scan.require_metric("this method", FOR_DEGREES)
        own = read_labelled(reader, 1, lambda p: progress.advance(len(p)), surroundings=False)
        labelled += [own] if len(own.labels) else []
    if not labelled:
        raise UcrgError("every label is on a point that its cloud marks as noise. Label others.")
    return LabelledClouds(readings, labelled, plots.records if plots else ())
