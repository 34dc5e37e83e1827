"""A look at the query clouds, for fitting without calibration plots. No label is read."""

from collections.abc import Mapping

import numpy as np

from ucrg.align.inputs import CloudInput
from ucrg.align.opening import infer_readings
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, has_position
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.geometry.cells import cell_keys
from ucrg.geometry.spacing import spacing_of
from ucrg.geometry.voxels import position_hashes
from ucrg.jobs.calibrating import FOR_DEGREES, LabelledClouds
from ucrg.jobs.made_sources import SourceMaker
from ucrg.learn.attributes import ALL_FIELDS

_CLOUDS, _POINTS, _CUBE = 3, 300_000, 40


def read_unlabelled(
    maker: SourceMaker, needs_distances: bool, with_scores: bool = True
) -> LabelledClouds:
    """Enough of a few clouds to tell how their sources are read, and how dense they are.

    Without scores the points may have only coordinates, which saves matching the sources.
    """
    with_scores = with_scores or not needs_distances
    clouds, faults = maker.study.clouds("query"), []
    step = max(len(clouds) // _CLOUDS, 1)
    by_kinds: dict[tuple[str, ...], list[tuple[CloudInput, Points]]] = {}
    for cloud in (cloud for first in range(step) for cloud in clouds[first::step]):
        try:  # One bad query cloud fails alone, later.
            [cloud] = maker.with_predictions([cloud], "calibration")
            readings = infer_readings([cloud])
            points = _sample(
                cloud, readings if with_scores else {}, needs_distances, maker.progress
            )
        except UcrgError as error:
            faults.append(error)
            continue
        # So does one with logits, where most have probabilities.
        alike = by_kinds.setdefault(tuple(reading.kind for reading in readings.values()), [])
        alike.append((cloud, points))
        if len(alike) == _CLOUDS:
            break
    if not by_kinds:
        raise faults[0]
    usable = max(by_kinds.values(), key=len)
    readings = infer_readings([cloud for cloud, _ in usable])
    groups, k = (
        [reading.groups for reading in readings.values() if with_scores],
        len(maker.study.legend),
    )
    labelled = [
        LabelledPoints.of_plot(points, np.full(len(points), NO_CLASS, np.uint8), k, groups)
        for _, points in usable
    ]
    return LabelledClouds(readings, labelled, ())


def _sample(
    cloud: CloudInput, readings: Mapping[str, Reading], needs_distances: bool, progress: Progress
) -> Points:
    """Whole cubes at random, which keep the spacing in whatever order the points come."""
    optional = ALL_FIELDS if needs_distances else ()
    reader = CloudReader(cloud, readings, needs_distances, optional=optional)
    file = reader.scan.file
    if not file.count:
        raise file.fault("it has no points. Take it out of the study.")
    if not needs_distances:
        return next(reader.batches(1000))[1]
    reader.scan.require_metric("this method", FOR_DEGREES)
    progress.begin(f"Measuring the point spacing of {file.path.name}", file.count)
    share, parts = _POINTS / file.count, []
    size = _CUBE * spacing_of([reader.scan.first_points()]) if share < 1 else 0.0
    for _, points in reader.batches():
        progress.advance(len(points))
        rows = np.flatnonzero(has_position(points.coordinates))
        if size:
            ranks = position_hashes(cell_keys(points.coordinates[rows], size)) / 2**52
            rows = rows[ranks < share]
        parts.append(points.take(rows))
    return Points.join(parts)
