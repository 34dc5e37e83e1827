"""Labelled plots as a Python caller passes them: in one set of arrays, or plot by plot."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ucrg.align.arrays import infer_array_readings, numbers
from ucrg.align.declared import Declared, Source, in_python_terms, is_cloud
from ucrg.align.mapping_check import MappingCheck
from ucrg.align.opening import infer_readings
from ucrg.align.order.arrays import with_checked_order
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.groups import every_class
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.reading import Reading
from ucrg.geometry.heights import with_mixed_height
from ucrg.geometry.terrain import Terrain
from ucrg.model.classes import Classes, StatedClasses, as_words
from ucrg.model.given import Given, Scores, Where, scores_and_xyz


@dataclass(frozen=True, eq=False)
class Plots:
    """The `clouds` with their `classes`. Within a lone cloud, `marks` name each point's plot."""

    clouds: Sequence[Given]
    classes: Classes
    marks: ArrayLike | None = None

    @staticmethod
    def of(
        scores: Scores,
        labels: Any,
        xyz: Where,
        plots: ArrayLike | None,
        height: Any,
        fields: Mapping[str, Any] | None,
        classes: StatedClasses | None,
        ignore: Iterable[int],
    ) -> "Plots":
        """From the arguments of `ucrg.fit`."""
        scores, xyz = scores_and_xyz(scores, xyz)
        clouds = _by_plot(Given(scores, xyz, height, fields, labels))
        if plots is not None and clouds[0].plot is not None:
            raise UcrgError("xyz lists the plots already. Leave plots out.")
        names = _numbered_classes(clouds) if classes is None else classes
        stated = Classes.of(names, ignore)
        if isinstance(labels, str) and stated.codes is None:  # The field's codes are the indices.
            stated = replace(stated, codes=stated.labels)
        return Plots(clouds, stated, plots)

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """How each source is read. No label goes into that."""
        first, found = self.clouds[0], dict[str, Reading]()
        for cloud in self.clouds:
            for name, reading in infer_array_readings(cloud.arrays).items():
                if name not in found or reading.kind == "logits":
                    found[name] = reading
        if first.sources:
            every = every_class(len(self.classes))
            found = {name: reading.updated(groups=every) for name, reading in found.items()}
            inputs = [cloud.cloud(self.classes) for cloud in self.clouds]
            with in_python_terms():
                found |= infer_readings(inputs)
        return {name: found[name] for name in first.scores}

    @property
    def declared(self) -> dict[str, Declared]:
        """A model keeps no codes to ignore, so a source that may hold some has them spelt out."""
        specs = {name: source.spec for name, source in self.clouds[0].sources.items()}
        for name, spec in specs.items():
            if self.classes.ignore and self.readings[name].numbering == "codes":
                legend = self.classes.legend
                meanings = {str(code): (n,) for n, own in legend.classes.items() for code in own}
                ignored = {str(code): ("none",) for code in legend.ignore}
                specs[name] = spec.updated(classes=meanings | ignored)
        return specs

    def read(self, needs_distances: bool) -> tuple[LabelledPoints, list[str]]:
        """All the points but noise, and the name of each plot by its number."""
        checks, parts, names = dict[str, MappingCheck](), [], []
        for cloud in self.clouds:
            part, signal = cloud.labelled(self.classes, self.readings, checks)
            if not len(part.labels):
                raise UcrgError("there are no points. Pass at least one, with its scores or label.")
            own, plot_numbers = _plot_numbers(self.marks, len(signal), cloud.plot)
            part = replace(part, plots=plot_numbers if signal.all() else plot_numbers[signal])
            if needs_distances:
                cloud.require_metric(part.points, part.rows_by_plot())
                part = replace(part, points=replace(part.points, height=_heights(part)))
            parts.append(part)
            names += own
        with in_python_terms():
            for fault in filter(None, (check.fault(name) for name, check in checks.items())):
                raise fault
        return parts[0] if len(parts) == 1 else LabelledPoints.join(parts), names

    def with_checked_order(self, calibration: LabelledPoints) -> dict[str, Reading]:
        """The `readings`, with what it takes to check the row order of other clouds later."""
        return self.readings | with_checked_order(calibration, self.clouds[0].by_row(self.readings))


def _by_plot(whole: Given) -> list[Given]:
    """If `xyz` is a list or a dict of plots, everything else is one too, or a field's name."""
    xyz = whole.xyz
    is_list = isinstance(xyz, list | tuple) and xyz and (is_cloud(xyz[0]) or np.ndim(xyz[0]) == 2)
    if not (is_list or isinstance(xyz, Mapping)):
        return [whole]
    keys = list(range(len(xyz)) if is_list else xyz)
    if not keys:
        raise UcrgError("xyz lists no plot. Pass at least one.")

    def share(name: str, value: Any, position: int) -> Any:
        if isinstance(value, Source):
            return value.holding(share(name, value.values, position))
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, Mapping) and value.keys() >= {*keys}:
            return value[keys[position]]
        if isinstance(value, list | tuple) and len(value) == len(keys):
            return value[position]
        raise UcrgError(
            f"xyz has the plots {listing(keys)}, so {name} must be a list or a dict with an array "
            "for each of them."
        )

    def shares(kind: str, values: Any, position: int) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {name: share(f"{kind} '{name}'", own, position) for name, own in values.items()}

    plots = [
        Given(
            shares("source", whole.scores, position),
            xyz[key],
            share("height", whole.height, position),
            shares("field", whole.fields, position),
            share("labels", whole.labels, position),
            str(key),
        )
        for position, key in enumerate(keys)
    ]
    if any(plot.sources.keys() != plots[0].sources.keys() for plot in plots):
        raise UcrgError("a source is a plain array for some plots only. Pass it alike for all.")
    return plots


def _numbered_classes(clouds: Sequence[Given]) -> list[str]:
    """For want of names: one for each column of scores, or else for each index."""
    first = clouds[0]
    if first.sources or (first.labels is not None and as_words(first.labels) is not None):
        raise UcrgError(
            "a Source, a label field and class names need the classes. Pass them as in "
            'classes={"ground": 2, "wood": [4, 6]}, or as a list of names.'
        )
    if widths := [q.shape[1] for q in first.arrays.values() if q.ndim == 2]:
        return list(map(str, range(widths[0])))
    labels = [numbers("labels", cloud.labels) for cloud in clouds if cloud.labels is not None]
    votes = (*labels, *(q for cloud in clouds for q in cloud.arrays.values()))
    top = max((np.max(q, initial=1, where=q < NO_CLASS) for q in votes), default=1)
    return list(map(str, range(1 + int(top))))


def _plot_numbers(marks: ArrayLike | None, count: int, name: str | None) -> tuple[list[str], Array]:
    """The plots' names, and (N,) the position of each point's among them."""
    if marks is None:
        return [name or "0"], np.zeros(count, np.int32)
    marks = np.asarray(marks)
    if marks.shape != (count,):
        raise UcrgError(f"plots has shape {marks.shape}, expected ({count},): one for each point.")
    starts = np.flatnonzero(np.append(True, marks[1:] != marks[:-1])[:count])  # Plots come in runs.
    names, runs = np.unique(marks[starts], return_inverse=True)
    return [*map(str, names)], runs.astype(np.int32).repeat(np.diff(starts, append=count))


def _heights(calibration: LabelledPoints) -> Array | None:
    """Those that were given, and the others computed plot by plot."""
    points = calibration.points
    if points.xyz is None:
        return points.height
    heights = np.empty(len(points), np.float32)
    for rows in calibration.rows_by_plot():
        plot = Points(xyz=points.xyz, height=points.height)
        plot = plot if len(rows) == len(plot) else plot.take(rows)
        heights[rows] = with_mixed_height(plot, Terrain.under(plot.coordinates)).height
    return heights
