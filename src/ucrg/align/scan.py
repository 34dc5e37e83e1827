"""A point file whose coordinates are known, in metres with z up."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ucrg.align.stated import StatedUnits
from ucrg.core.arrays import Array
from ucrg.core.errors import listing
from ucrg.geometry.scale import (
    IMPOSSIBLE_RELIEF,
    SAMPLED,
    looks_like_degrees,
    sampled_rows,
    without_strays,
    wrong_scale,
)
from ucrg.geometry.spacing import spacing_of
from ucrg.geometry.upright import side_that_is_up, stands_on_ground
from ucrg.io.base import HEAD, Chunk, CloudFile, PointFile
from ucrg.io.formats import CLOUD_SUFFIXES, open_points
from ucrg.io.units import DEGREES, METRES_PER, Units


@dataclass(frozen=True)
class LocatedFile:
    """`file` with its coordinate fields, and the `assumed` units for when it states none."""

    file: PointFile
    axes: tuple[str, ...]
    assumed: Units | None = None
    up: str | None = None
    """The up axis, if it is stated apart from `assumed`."""
    trusted: bool = False
    """Whether `assumed` is taken without a check of the size that it gives the cloud."""

    @cached_property
    def units(self) -> Units:
        """Those of the CRS, unless it is unreadable or plainly wrong and others are assumed."""
        own, assumed = self.file.units, self.assumed
        up = self.up or (assumed.up if assumed else "z")
        if own and not own.unreadable:
            own = replace(own, up=up)
            disputed = assumed and not own.degrees and assumed.horizontal != own.horizontal
            if not (disputed and self._wrong_scale(own)):
                return own
        if assumed:
            return replace(assumed, up=up)
        if looks_like_degrees(self.file.sample(self.axes)):
            return DEGREES
        return replace(own or Units(), up=up)

    def xyz(self, chunk: Chunk) -> Array:
        """(N, 3) coordinates in metres, with z up."""
        return self.units.in_metres(chunk.matrix(self.axes))

    def xyz_at(self, chunk: Chunk, rows: Array) -> Array:
        """The same for a few of the chunk's points."""
        return self.units.in_metres(chunk.at(rows, self.axes))

    def first_points(self) -> Array:
        return self.units.in_metres(self.file.sample(self.axes))

    @property
    def bounds(self) -> Array | None:
        """(2, 3) the least and greatest of `xyz`, if the header says."""
        stated = self.file.bounds
        return None if stated is None else np.sort(self.units.in_metres(stated), axis=0)

    def require_metric(
        self, purpose: str, remedy: str = "", voxel: float | None = None, upright: bool = True
    ) -> None:
        """Refuse coordinates that give wrong distances or, if they must be `upright`, heights.

        Args:
            purpose: What needs them.
            remedy: A further way out, to end the message's last sentence.
            voxel: The voxel size of the model that is to label the cloud.
        """
        name = self.file.path.name
        if self.units.degrees:
            raise self.file.fault(
                f"its coordinates are in degrees, but {purpose} needs distances. "
                f"Project it to a system in metres or feet{remedy}."
            )
        if self.units.unreadable:
            raise self.file.fault(
                f"its coordinate reference system (CRS) cannot be parsed, so its unit is unknown, "
                f"but {purpose} needs distances. Export it with a valid CRS, or state the unit "
                f'under [clouds], as in unit = "metre" or unit = {{ "{name}" = "foot" }}{remedy}.'
            )
        if side := self._side_that_is_up:
            if upright:
                raise self.file.fault(
                    f"it lies on its side: its {side} axis looks like up, but {purpose} needs z "
                    f'up. State the axis under [clouds], as in up = {{ "{name}" = "{side}" }} '
                    f'("z" if it is upright after all){remedy}.'
                )
            return
        if not self.trusted and (found := self._wrong_scale(self.units, voxel)):
            raise self.file.fault(
                f"with the {self.units} as its unit, {found}, but {purpose} needs true "
                f"distances. Under [clouds], state its unit ({listing(METRES_PER)}), as in "
                f'unit = {{ "{name}" = "{self._likely_unit()}" }}{remedy}.'
            )

    @cached_property
    def _side_that_is_up(self) -> str | None:
        if self.up or self.units.up != "z":
            return None
        first = self.units.in_metres(self._first_sample)
        if self._head_is_all:
            return side_that_is_up(first)
        if stands_on_ground(first):
            return None
        if (bounds := self.bounds) is not None and not side_that_is_up(first):
            *across, tall = np.ptp(bounds, axis=0)
            if tall < min(across) / 2:
                return None
        return side_that_is_up(self.units.in_metres(self._whole_sample))

    def _wrong_scale(self, units: Units, voxel: float | None = None) -> str | None:
        def judged(sample: Array) -> str | None:
            xyz, shrunk = units.in_metres(sample), units.horizontal < 0.1
            return wrong_scale(xyz, lambda: self._spacing * units.horizontal, voxel, shrunk)

        found = judged(self._first_sample)
        if self._head_is_all or not (found or self._may_hide_relief(units)):
            return found
        return judged(self._whole_sample)

    def _may_hide_relief(self, units: Units) -> bool:
        """Whether the first points could be just the ground of a cloud in too small a unit."""
        bounds = self.file.bounds
        if bounds is not None and 0 < np.ptp(units.in_metres(bounds)[:, 2]) < IMPOSSIBLE_RELIEF:
            return False
        xy = units.in_metres(self._first_sample)[:, :2]
        return not len(xy) or bool(np.ptp(xy, axis=0).prod() / HEAD > 0.25)

    def _likely_unit(self) -> str:
        """The unit that makes the cloud's height nearest to a tree's."""
        sample = self._first_sample if self._head_is_all else self._whole_sample
        tall = max(np.ptp(Units(up=self.units.up).in_metres(sample)[:, 2]), 1e-9)
        metric = (name for name in METRES_PER if name.endswith("metre"))
        return min(metric, key=lambda name: abs(np.log(tall * METRES_PER[name] / 20)))

    @property
    def _head_is_all(self) -> bool:
        return self.file.head is None or len(self.file.head) < HEAD

    @cached_property
    def _spacing(self) -> float:
        """Of the first points, in the file's unit."""
        return spacing_of([self.file.sample(self.axes)])

    @cached_property
    def _first_sample(self) -> Array:
        if (head := self.file.head) is None:
            return np.empty((0, 3))
        return without_strays(head.at(sampled_rows(len(head)), self.axes))

    @property
    def _whole_sample(self) -> Array:
        """The first points may be a slice or one class, so unclear cases take a full pass."""
        status = self.file.path.stat()
        return _sample_file(
            self.file.path.absolute(), self.axes, status.st_mtime_ns, status.st_size
        )


@lru_cache(maxsize=256)
def _sample_file(path: Path, axes: tuple[str, ...], *version: int) -> Array:
    """Kept while the file's `version` lasts, since a job opens each cloud several times."""
    file = open_points(path)
    step = file.count // SAMPLED + 1
    parts = [chunk.at(np.arange(0, len(chunk), step), axes) for chunk in file.chunks()]
    return without_strays(np.concatenate(parts))


@dataclass(frozen=True)
class Scan(LocatedFile):
    """A cloud: the points that are labelled and written back."""

    file: CloudFile

    @staticmethod
    def open(path: Path, stated: StatedUnits | None = None) -> "Scan":
        file, stated = open_points(path), stated or StatedUnits()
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
        return Scan(file, axes, stated.units_of(path), stated.up_of(path), stated.is_trusted(path))
