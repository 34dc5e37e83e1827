"""One cloud as a Python caller passes it: arrays, a `laspy.LasData`, or both."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ucrg.align.arrays import numbers, points_of, require_metric
from ucrg.align.declared import Cloud, Declared, Source, in_python_terms, is_cloud
from ucrg.align.fields.layout import field_named
from ucrg.align.inputs import LabelField
from ucrg.align.mapping_check import MappingCheck
from ucrg.align.memory import CloudInMemory, ScanInMemory, in_class_order, source_inputs
from ucrg.align.opening import open_layout
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.labelled import LabelledPoints
from ucrg.core.labels import Labels
from ucrg.core.points import Points
from ucrg.core.progress import SILENT
from ucrg.core.reading import Reading
from ucrg.io.base import Chunk
from ucrg.learn.attributes import ALL_FIELDS
from ucrg.model.classes import Classes

Scores = Mapping[str, Any] | None
"""Each source's array or `Source`."""
Where = Any
"""(N, 3) coordinates, a `laspy.LasData` or a `Cloud`."""
PerPoint = ArrayLike | str | None
"""(N,) values, or the name of a cloud's field."""
Fields = Mapping[str, ArrayLike] | None


@dataclass(frozen=True, eq=False)
class Given:
    """Plain arrays are taken as they are. Clouds and each `Source` go through the file readers."""

    scores: Mapping[str, Any]
    xyz: Where = None
    height: PerPoint = None
    fields: Fields = None
    labels: PerPoint = None
    plot: str | None = None
    """Its name, if it is one of several."""

    @staticmethod
    def one(scores: Scores, xyz: Where, height: PerPoint, fields: Fields) -> "Given":
        scores, xyz = scores_and_xyz(scores, xyz)
        return Given(scores, xyz, height, fields)

    @cached_property
    def sources(self) -> dict[str, Source]:
        """Those that are not plain arrays."""
        return {
            name: own if isinstance(own, Source) else Source(own)
            for name, own in self.scores.items()
            if isinstance(own, Source) or is_cloud(own)
        }

    @cached_property
    def arrays(self) -> dict[str, Array]:
        plain = (name for name in self.scores if name not in self.sources)
        return {n: numbers(f"source '{n}'{self._suffix}", self.scores[n]) for n in plain}

    def declaring(self, declared: Mapping[str, Declared]) -> "Given":
        """With what was said of the sources at fitting, where nothing else is said now."""
        known = {
            name: Source.of(spec, self.scores.get(name))
            for name, spec in declared.items()
            if (name in self.scores or spec.in_cloud)
            and not isinstance(self.scores.get(name), Source)
        }
        return replace(self, scores={**self.scores, **known})

    def by_row(self, readings: Mapping[str, Reading]) -> dict[str, Reading]:
        """The `readings` of the sources whose row order is to be checked."""

        def is_checked(source: Source) -> bool:
            located = source.spec.in_cloud or is_cloud(source.values)
            return source.spec.check_order and not located

        own = self.sources
        return {n: r for n, r in readings.items() if n not in own or is_checked(own[n])}

    def points(
        self, classes: Classes, readings: Mapping[str, Reading], wanted: Sequence[str] | None
    ) -> Points:
        """With the `wanted` fields, or for None all. Noise has NaN for coordinates."""
        return self._read(classes, readings, wanted)[0]

    def labelled(
        self, classes: Classes, readings: Mapping[str, Reading], checks: dict[str, MappingCheck]
    ) -> tuple[LabelledPoints, Array]:
        """Those that are not noise, and their mask. Each `Source` is added to its `checks`."""
        points, reader, values = self._read(classes, readings, None)
        signal = np.ones(len(points), bool)
        if reader and is_cloud(self.xyz):
            signal = ~reader.noise.mask(self.scan.all_points)
        labels = np.full(len(points), NO_CLASS, np.uint8)
        if reader and isinstance(self.labels, str):
            with in_python_terms():
                labels = reader.reference.labels(self.scan.all_points)
                reader.reference.require_known_codes()
                reader.reference.require_independent()
        elif self.labels is not None:
            labels = classes.indices(f"labels{self._suffix}", self.labels, len(points), signal)
        for name, file in reader.aligned.files.items() if reader else ():
            if file.decoder.spec.check_mapping:
                check = checks.setdefault(name, MappingCheck(file.decoder))
                check.add(file.decoder, values[name], Labels.of_column(labels))
        groups = [reading.groups for reading in readings.values()]
        whole = LabelledPoints.of_plot(points, labels, len(classes), groups)
        return whole if signal.all() else whole.take(np.flatnonzero(signal)), signal

    def require_metric(
        self, points: Points, plots: Sequence[Array] = (), voxel: float | None = None
    ) -> None:
        """For a method that measures distances."""
        if not is_cloud(self.xyz):
            require_metric(points, plots, voxel)
            return
        with in_python_terms():
            self.scan.require_metric("this method", voxel=voxel)

    @cached_property
    def scan(self) -> ScanInMemory:
        name = "the cloud" if self.plot is None else f"plot '{self.plot}'"
        if is_cloud(self.xyz):
            return ScanInMemory.of_cloud(Cloud.of(self.xyz), name)
        if self.xyz is not None:
            count = (*numbers("xyz", self.xyz).shape, 0)[0]
            xyz = numbers(f"xyz{self._suffix}", self.xyz, count, 3)
        else:
            first, source = next(iter(self.sources.items()))
            name = f"source '{first}'"
            values = source.values
            xyz = np.empty((0 if is_cloud(values) else (*numbers(name, values).shape, 0)[0], 0))
        return ScanInMemory.of_array(xyz, name)

    def cloud(self, classes: Classes) -> CloudInMemory:
        """As the file readers take it."""
        self._require_cloud_for_fields()
        scan, labels, height = self.scan, self.labels, self.height
        with in_python_terms():
            cloud = CloudInMemory(
                scan.file.path,
                classes.noise_codes,
                height_field=field_named(scan.file, height, "height") if _is_name(height) else None,
                label_field=LabelField(labels, classes.legend) if _is_name(labels) else None,
                sources=source_inputs(self.sources, scan, classes.legend, self._suffix),
                opened=scan,
            )
            for name in self.sources if self.xyz is None else ():
                if open_layout(cloud, scan, name).axes:
                    raise UcrgError(
                        f"source '{name}' is matched to the cloud by position. Pass xyz."
                    )
        return cloud

    def _read(
        self, classes: Classes, readings: Mapping[str, Reading], wanted: Sequence[str] | None
    ) -> tuple[Points, CloudReader | None, dict[str, Array]]:
        """The points; and any reader that was needed, with its sources' values as they came."""
        if self.scores.keys() != readings.keys():
            expected = f"the sources {listing(readings)}" if readings else "no source"
            raise UcrgError(f"expected {expected}, found {listing(self.scores)}.")
        self._require_cloud_for_fields()
        arrays = {
            n: in_class_order(self.scores[n], q, classes.names) for n, q in self.arrays.items()
        }
        xyz, height, fields, reader = self.xyz, self.height, self.fields, None
        values: dict[str, Array] = {}
        if self.sources or is_cloud(xyz):
            reader, read = self._read_cloud(classes, readings, wanted, values)
            arrays |= zip(read.sources, read.scores, strict=True)
            readings = {**readings, **dict.fromkeys(read.sources, Reading())}
            if is_cloud(xyz):
                xyz, height = read.xyz, read.height if _is_name(height) else height
                fields = read.fields if fields is None else fields
        points = points_of(arrays, readings, len(classes), xyz, height, fields, wanted)
        return points, reader, values

    def _read_cloud(
        self,
        classes: Classes,
        readings: Mapping[str, Reading],
        wanted: Sequence[str] | None,
        values: dict[str, Array],
    ) -> tuple[CloudReader, Points]:
        def watch(_: Chunk, own: Mapping[str, Array]) -> None:
            values.update(own)

        cloud, is_las = self.cloud(classes), is_cloud(self.xyz)
        count, optional = cloud.opened.file.count, ALL_FIELDS if wanted is None else wanted
        if not count:
            raise UcrgError("there are no points. Pass at least one.")
        for name, q in self.arrays.items():
            if q.shape[:1] != (count,):
                raise UcrgError(
                    f"source '{name}' has shape {q.shape}, but {cloud.path} has {count:,} points. "
                    "Pass a row for each point, in the same order."
                )
        with in_python_terms():
            reader = CloudReader(
                cloud,
                {name: readings[name] for name in self.sources},
                coordinates=is_las,
                height=_is_name(self.height),
                optional=optional if is_las and self.fields is None else (),
            )
            _refuse_newly_partial(reader, classes)
            [(_, points)] = reader.batches(count, watch)
        if wanted and reader.blank_fields:
            SILENT.warn(f"the model reads {listing(reader.blank_fields)}, which the cloud lacks.")
        return reader, points

    def _require_cloud_for_fields(self) -> None:
        named = [f"source '{n}'" for n, own in self.sources.items() if own.spec.in_cloud]
        named += [f"'{own}'" for own in (self.labels, self.height) if _is_name(own)]
        if named and not is_cloud(self.xyz):
            raise UcrgError(
                f"{named[0]} is read from the fields of a cloud. Pass a laspy.LasData as xyz, or "
                "pass the values themselves."
            )

    @property
    def _suffix(self) -> str:
        return "" if self.plot is None else f" of plot '{self.plot}'"


def scores_and_xyz(scores: Scores, xyz: Where) -> tuple[Mapping[str, Any], Where]:
    """A cloud that needs no scores beside it may come first."""
    if xyz is None and is_cloud(scores):
        return {}, scores
    if isinstance(xyz, str | os.PathLike) or hasattr(xyz, "read_points"):
        raise UcrgError("xyz is a file, expected its points. Read it with laspy.read first.")
    if scores is None:
        return {}, xyz
    if not isinstance(scores, Mapping) or not all(isinstance(name, str) for name in scores):
        raise UcrgError('scores must map each source\'s name to its array: {"a": scores_a, ...}.')
    for name, own in scores.items():
        if isinstance(own, str):
            raise UcrgError(
                f"source '{name}' is the text '{own}', expected an array. For a field of the "
                f'cloud, pass ucrg.Source(label_field="{own}").'
            )
    return scores, xyz


def _is_name(value: object) -> TypeGuard[str]:
    return isinstance(value, str)


def _refuse_newly_partial(reader: CloudReader, classes: Classes) -> None:
    for name, file in reader.aligned.files.items():
        if file.decoder.reading.groups is None and len(file.decoder.groups) < len(classes):
            raise UcrgError(
                f"source '{name}' merges or lacks some classes, but it was fitted on scores for "
                "all of them. Fit again with this Source."
            )
