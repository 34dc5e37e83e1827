"""The points around any place in a survey, from stored copies of its clouds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from shutil import disk_usage
from threading import RLock
from zipfile import BadZipFile

import numpy as np

from ucrg._version import __version__
from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.align.scan import Scan
from ucrg.app.store import StoredCloud
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.points import Points
from ucrg.core.progress import SILENT, Progress
from ucrg.core.reading import Reading
from ucrg.engine.footprints import bounding_box
from ucrg.engine.ledger import digest, stamp
from ucrg.geometry.regions import near
from ucrg.io.atomic import replacing
from ucrg.io.scratch import to_columns
from ucrg.learn.attributes import ALL_FIELDS

MOST_BYTES = 10 << 30
"""On disk. Beyond this, the clouds that were used longest ago make room for the one wanted."""
_POINT_BYTES = 56  # At most, besides the scores.
DECIMALS = 7
"""Of a position. They find a point again, and hide the rounding of a change of unit."""


@dataclass(frozen=True)
class Ball:
    """The points within `radius` metres of `centre`, thinned evenly to at most about `limit`."""

    cloud: int
    centre: tuple[float, float, float]
    radius: float
    limit: int

    def holds(self, cloud: int, xyz: Array) -> bool:
        return cloud == self.cloud and bool(np.linalg.norm(xyz - self.centre) <= self.radius)


class Surroundings:
    """Of the `clouds`, with the scores of the sources in `readings`. `tiled` clouds adjoin."""

    def __init__(
        self,
        folder: Path,
        clouds: Sequence[CloudInput],
        readings: Mapping[str, Reading],
        class_count: int,
        tiled: bool,
    ) -> None:
        self.clouds, self.tiled = clouds, tiled
        self._folder, self._readings, self._lock = folder, readings, RLock()
        self._point_bytes = _POINT_BYTES + 2 * class_count * len(readings)
        self._open: dict[Path, StoredCloud] = {}
        self._faulty: set[int] = set()
        self._path = cache(self._find_path)
        self.scan = lru_cache(32)(self._scan)

    def prepare(self, clouds: Sequence[int], progress: Progress) -> None:
        """Store as many of these as fit. Any other is stored when it is first wanted."""
        missing = [c for c in clouds if not StoredCloud.files(self._path(c))[1].exists()]
        counts = np.array([self.scan(cloud).file.count for cloud in missing], int)
        kept = {StoredCloud.files(self._path(cloud))[0] for cloud in clouds}
        room = self._room() - sum(file.stat().st_size for file in kept if file.exists())
        fitting = counts.cumsum() * self._point_bytes <= room
        fitting[:1] |= len(missing) == len(clouds)
        if fitting.any():
            progress.begin("Sorting the points for the page, once", int(counts[fitting].sum()))
        for cloud in np.array(missing, int)[fitting].tolist():
            self._stored(cloud, progress)

    def ball_holding(self, cloud: int, centre: Array, count: int) -> Ball:
        """About `count` points at full density."""
        radius = max(self._stored(cloud).radius_holding(centre, count), 1e-3)
        return Ball(cloud, tuple(centre.tolist()), radius, 8 * count + 100_000)

    def points(self, ball: Ball) -> Points:
        """With the fields that the ball's own cloud has."""
        centre = np.array(ball.centre)
        stores = [self._stored(cloud) for cloud in self._clouds_in(ball)]
        count = sum(store.count_near(centre, ball.radius) for store in stores)
        share = min(ball.limit / max(count, 1), 1)
        own, *others = (_points(store.within(centre, ball.radius, share)) for store in stores)
        return Points.join([own, *(with_fields(o, [*own.fields]) for o in others if len(o))])

    def nearest(self, cloud: int, xyz: Array) -> tuple[int, int, Points]:
        """The cloud and row of the point nearest to a place, and that point."""
        found: list[tuple[float, int, tuple[int, int, Points]]] = []
        for own in self._clouds_in(Ball(cloud, tuple(xyz.tolist()), 0.01, 0)):
            radius = (store := self._stored(own)).radius_holding(xyz, 1)
            if len(records := store.within(xyz, radius)):
                first = records[[records["row"].argmin()]]
                found.append((radius, len(found), (own, int(first["row"][0]), _points(first))))
        if not found:
            raise UcrgError(f"{self.clouds[cloud].path}: it has no point to show, but for noise.")
        return min(found)[-1]

    def in_metres(self, cloud: int, position: Sequence[float]) -> Array:
        return self.scan(cloud).units.in_metres(np.array(position, float))

    def in_file(self, cloud: int, xyz: Array) -> Array:
        to_metres = self.scan(cloud).units.in_metres(np.eye(3))
        return np.linalg.solve(to_metres.T, xyz).round(DECIMALS)

    def _scan(self, cloud: int) -> Scan:
        return self.clouds[cloud].scan()

    def _clouds_in(self, ball: Ball) -> list[int]:
        """Its own cloud, and then any tile that it reaches."""
        tiles = near(self._boxes, np.array([ball.centre] * 2), ball.radius) if self.tiled else []
        return [ball.cloud, *(c for c in tiles if c != ball.cloud and self._is_readable(c))]

    @cached_property
    def _boxes(self) -> Array:
        """(C, 2, 2) of the tiles, or NaN. They are kept, since a survey may have thousands."""
        known = [(cloud.units, stamp([cloud.path])) for cloud in self.clouds]
        file, boxes = self._folder / f"{digest(known)}.npy", np.full((len(known), 2, 2), np.nan)
        with suppress(OSError, ValueError, EOFError):
            return np.load(file)
        for number, box in enumerate(boxes):
            with suppress(UcrgError):
                box[:] = bounding_box(self.scan(number))
        with replacing(file) as out:
            np.save(out, boxes)
        return boxes

    def _is_readable(self, cloud: int) -> bool:
        """A faulty neighbour is left out, as it is in `run`."""
        try:
            return cloud not in self._faulty and bool(self._stored(cloud))
        except UcrgError:
            self._faulty.add(cloud)
            return False

    def _find_path(self, cloud: int) -> Path:
        own = self.clouds[cloud]
        files = own.files() if self._readings else [own.path]
        return self._folder / digest(__version__, own.settings, stamp(files), self._readings)

    def _stored(self, cloud: int, progress: Progress = SILENT) -> StoredCloud:
        path = self._path(cloud)
        if store := self._open.get(path):
            return store
        with self._lock:
            try:
                store = StoredCloud.read(path)
            except (OSError, ValueError, EOFError, BadZipFile):  # Not stored yet, or damaged.
                self._write(cloud, progress)
                store = StoredCloud.read(path)
            StoredCloud.files(path)[0].touch()
            self._open[path] = store
            return store

    def _write(self, cloud: int, progress: Progress) -> None:
        reader = CloudReader(self.clouds[cloud], self._readings, height=True, optional=ALL_FIELDS)
        reader.scan.require_metric("the labelling page")
        room = self._room() - reader.scan.file.count * self._point_bytes
        for file in sorted(self._folder.glob("*.points"), key=lambda file: -file.stat().st_mtime):
            room -= file.stat().st_size
            if room < 0:
                self._open.pop(file.with_suffix(""), None)
                for own in reversed(StoredCloud.files(file)):
                    with suppress(OSError):  # Windows keeps a file that is being read.
                        own.unlink()
        StoredCloud.write(self._path(cloud), reader, progress)

    def _room(self) -> int:
        """The bytes that all stored clouds may take: never more than half of what is free."""
        self._folder.mkdir(parents=True, exist_ok=True)
        used = sum(file.stat().st_size for file in self._folder.glob("*.points"))
        return min(MOST_BYTES, (disk_usage(self._folder).free + used) // 2)


def with_fields(points: Points, names: Sequence[str]) -> Points:
    """A field that a cloud lacks is zero, as it is in `run`."""
    zeros = np.zeros(len(points), np.float32)
    return replace(points, fields={name: points.fields.get(name, zeros) for name in names})


def _points(records: Array) -> Points:
    return Points.of_columns(to_columns(records))
