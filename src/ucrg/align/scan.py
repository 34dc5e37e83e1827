"""A point file whose coordinates are known, in metres."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.errors import listing
from ucrg.geometry.spacing import looks_like_degrees
from ucrg.io.base import Chunk, CloudFile, PointFile
from ucrg.io.formats import CLOUD_SUFFIXES, open_points
from ucrg.io.units import DEGREES, Units


@dataclass(frozen=True)
class Located:
    """`file` with its coordinate fields, and the `assumed` units for when it states none."""

    file: PointFile
    axes: tuple[str, ...]
    assumed: Units | None = None

    @cached_property
    def units(self) -> Units:
        if stated := self.file.units or self.assumed:
            return stated
        return DEGREES if looks_like_degrees(self.file.sample(self.axes)) else Units()

    def xyz(self, chunk: Chunk) -> Array:
        """(N, 3) coordinates in metres."""
        xyz = chunk.matrix(self.axes)
        return xyz if self.units == Units() else xyz * self.units.scale

    def xyz_at(self, chunk: Chunk, rows: Array) -> Array:
        """The same for a few of the chunk's points."""
        return chunk.at(rows, self.axes) * self.units.scale

    def first_points(self) -> Array:
        return np.empty((0, 3)) if self.file.head is None else self.xyz(self.file.head)

    def require_metric(self, purpose: str, remedy: str = "") -> None:
        if self.units.degrees:
            raise self.file.fault(
                f"its coordinates are in degrees, but {purpose} needs distances. "
                f"Project it to a system in metres or feet{remedy}."
            )


@dataclass(frozen=True)
class Scan(Located):
    """A cloud: the points that are labelled and written back."""

    file: CloudFile

    @staticmethod
    def open(path: Path, assumed: Units | None = None) -> "Scan":
        file = open_points(path)
        if not isinstance(file, CloudFile) or path.suffix.lower() not in CLOUD_SUFFIXES:
            raise file.fault(
                f"it can be a source, but a cloud is one of {listing(CLOUD_SUFFIXES)}."
            )
        axes = file.axes or file.tables.get("", ())[:3]
        if len(axes) < 3:
            raise file.fault(
                f"it has the fields {listing(file.fields)}, but a cloud needs x, y and z. "
                "A file without coordinates can only be a source."
            )
        return Scan(file, axes, assumed)
