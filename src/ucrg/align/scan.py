"""A point file whose coordinates are known, in metres."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array, finite
from ucrg.core.errors import listing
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
        # Degrees pass for metres only by making the cloud a needle.
        xyz = finite(self.file.sample(self.axes))
        if len(xyz) >= 100 and (np.abs(xyz[:, :2]) <= (360, 90)).all():
            east, north, up = np.ptp(xyz, axis=0)
            if 0 < max(east, north) < min(up / 500, 0.1):
                return DEGREES
        return Units()

    def xyz(self, chunk: Chunk) -> Array:
        """(N, 3) coordinates in metres."""
        xyz = chunk.matrix(self.axes)
        return xyz if self.units == Units() else xyz * self.units.scale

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
