"""What each source, and their plain mean, says at the check points of a finished map."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.evaluate.assessment import Rival, Rivals
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.jobs.finished_map import FinishedMap, MapCloud, at_rows
from ucrg.study.study import Study


def read_rivals(made: FinishedMap, points: Array, progress: Progress) -> Rivals:
    """At (n, 2) rising `points`, each a cloud and a row. A source that is gone is only named."""
    readings, unread = dict(made.summary.readings), {}
    study = Study(made.locate(made.summary.settings["study"]), made.study)
    clouds = {i: _as_it_was(made, study, made.clouds[i]) for i in np.unique(points[:, 0]).tolist()}
    for name, reading in made.summary.readings.items():
        try:
            for index, cloud in clouds.items():
                _open(cloud, made.clouds[index], {name: reading})
        except UcrgError as error:
            unread[name] = _reason(cloud, name, error)
            del readings[name]
    if not readings:
        return Rivals({}, None, unread)

    progress.begin("Reading the sources", sum(made.clouds[i].result.points for i in clouds))
    parts = []
    try:
        for index, cloud in clouds.items():
            rows, first = points[points[:, 0] == index, 1], 0
            for _, batch in _open(cloud, made.clouds[index], readings).batches():
                parts.append(batch.take(at_rows(rows, first, len(batch))))
                first += len(batch)
                progress.advance(len(batch))
    except UcrgError as error:
        return Rivals({}, None, unread | dict.fromkeys(readings, str(error)))

    groups, unknown = (
        [own.groups for own in readings.values()],
        np.full(len(points), NO_CLASS, "u1"),
    )
    found = LabelledPoints.of_plot(Points.join(parts), unknown, len(made.legend), groups)
    votes = zip(readings, found.points.votes, strict=True)
    sources = {name: Rival(own, found.partial.get(name)) for name, own in votes}
    if unread or len(sources) < 2:
        return Rivals(sources, None, unread)
    equal = fit_fusion(found, made.legend.names, FusionOptions(method="equal"))
    return Rivals(sources, Rival(equal.label(found.points)), unread)


def _as_it_was(made: FinishedMap, study: Study, cloud: MapCloud) -> CloudInput:
    """With the files that were read, whatever the study says by now."""
    given = study.cloud(made.locate(cloud.result.cloud))
    files = {name: made.locate(own.file) for name, own in cloud.result.sources.items()}
    return replace(given, sources={n: replace(given.sources[n], path=f) for n, f in files.items()})


def _open(cloud: CloudInput, labelled: MapCloud, readings: Mapping[str, Reading]) -> CloudReader:
    reader = CloudReader(cloud, readings)
    if reader.scan.file.count != labelled.result.points:
        raise reader.scan.file.fault("it has changed since the map was made.")
    return reader


def _reason(cloud: CloudInput, source: str, error: UcrgError) -> str:
    gone = (path for path in (cloud.path, cloud.sources[source].path) if path and not path.exists())
    return next((f"{path} is not found." for path in gone), str(error))
