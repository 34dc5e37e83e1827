"""A cloud and its sources that are held in memory, as inputs for the file readers."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from ucrg.align.arrays import numbers
from ucrg.align.declared import Cloud, Source, is_cloud
from ucrg.align.inputs import CloudInput, SourceInput
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.legend import Legend
from ucrg.core.names import find
from ucrg.geometry.scale import sampled_rows, without_strays
from ucrg.io.base import Chunk, CloudFile, PointFile
from ucrg.io.memory import ArrayInMemory


class ScanInMemory(Scan):
    @staticmethod
    def of_cloud(cloud: Cloud, name: str) -> "ScanInMemory":
        """A unit that is stated for this one cloud is trusted, as in a study."""
        from ucrg.io.las.memory import LasInMemory

        file, stated = LasInMemory(cloud.data, name), cloud.stated
        if not file.count:
            raise file.fault("it has no points. Pass a cloud that has some.")
        units, up = stated.units_of(file.path), stated.up_of(file.path)
        return ScanInMemory(file, ("x", "y", "z"), units, up, trusted=units is not None)

    @staticmethod
    def of_array(xyz: Array, name: str) -> "ScanInMemory":
        """(N, 3) coordinates in metres, or (N, 0) for points whose positions are not known."""
        axes = ("x", "y", "z")[: xyz.shape[1]]
        file = cast(CloudFile, ArrayInMemory(xyz, name, axes))  # It is read, and never written.
        return ScanInMemory(file, axes, up="z", trusted=True)

    @cached_property
    def all_points(self) -> Chunk:
        return next(self.file.chunks(self.file.count))

    @cached_property
    def _whole_sample(self) -> Array:
        return without_strays(self.all_points.at(sampled_rows(self.file.count), self.axes))


@dataclass(frozen=True)
class CloudInMemory(CloudInput):
    _: KW_ONLY
    opened: Scan

    def scan(self) -> Scan:
        return self.opened


def source_inputs(
    sources: Mapping[str, Source], scan: Scan, legend: Legend, suffix: str = ""
) -> dict[str, SourceInput]:
    """The `suffix` follows each source's name in messages. Row order is the caller's to check."""
    inputs = {}
    for name, source in sources.items():
        values, spec = source.values, source.spec.updated(check_order=False)
        file = scan.file if values is None else open_values(values, f"source '{name}'{suffix}")
        inputs[name] = SourceInput(file.path, spec, legend, opened=file)
    return inputs


def open_values(values: Any, name: str) -> PointFile:
    if isinstance(values, Cloud):
        raise UcrgError(
            f"{name} is a ucrg.Cloud, expected its laspy.LasData. A source without a CRS has the "
            "unit of the cloud."
        )
    if is_cloud(values):
        return ScanInMemory.of_cloud(Cloud.of(values), name).file
    array = numbers(name, values)
    if array.ndim not in (1, 2) or not array.size:
        raise UcrgError(f"{name} has shape {array.shape}, expected a row for each point.")
    columns = _column_names(values)
    if len({*columns}) < len(columns):
        raise UcrgError(f"{name} has two columns of one name. Rename or drop one.")
    return ArrayInMemory(array[:, np.newaxis] if array.ndim == 1 else array, name, columns)


def in_class_order(given: Any, scores: Array, classes: Sequence[str]) -> Array:
    """The `scores`; by name, if they were `given` as a DataFrame with a column for each class."""
    columns = _column_names(given)
    found = [columns.index(own) for name in classes if (own := find(name, columns))]
    return scores[:, found] if found and len({*found}) == len(classes) else scores


def _column_names(values: Any) -> list[str]:
    """A DataFrame's, unless they are just positions."""
    names = list(getattr(values, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []
