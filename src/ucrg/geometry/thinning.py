"""One point to stand for each group of points that lie close together and look alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import kernel
from ucrg.core.points import Points
from ucrg.geometry.cells import Cells

_MIXER = 0x2545F4914F6CDD1D
_UNSEEN = 1 << 62


class Representatives:
    """Groups the points in a cube of edge `size` on which every source votes alike.

    A hash of their positions picks each group's representative. So neither order nor pieces matter,
    and a cloud that was thinned in pieces thins to the same points as the whole.

    Args:
        bands: If given, rising heights above ground that no group may span.
        votes_of: Gives the (M, N) uint8 votes that must be alike, if not the sources' own.
    """

    def __init__(
        self,
        size: float,
        bands: Array | None = None,
        votes_of: Callable[[Points], Array] = attrgetter("votes"),
        room: int = 1024,
    ) -> None:
        self._votes_of = votes_of
        self._size, self._bands, self._cells = size, bands, Cells(room)
        self._groups = np.empty((0, 3), np.int64)  # The least hash, its place, and the count.
        self._kept: list[Points] = []

    def __len__(self) -> int:
        return len(self._cells)

    def add(self, points: Points) -> Array:
        """Take in points, and return the (N,) number of each one's group."""
        keys, hashes = self._keys(points)
        numbers = self._cells.add(keys)
        if (more := len(self) - len(self._groups)) > 0:
            room = np.full((max(more, len(self._groups) // 2), 3), [_UNSEEN, 0, 0])
            self._groups = np.concatenate([self._groups, room])
        kept = sum(map(len, self._kept))
        rows = _choose(numbers, hashes, points.point_counts(), kept, self._groups)
        self._kept.append(points.take(rows))
        if kept > 2 * len(self):  # Most have been replaced since.
            self._compact()
        return numbers

    def find(self, points: Points) -> tuple[Array, Array]:
        """(N,) each point's group, or -1; and whether it lies where the representative does."""
        keys, hashes = self._keys(points)
        numbers = self._cells.find(keys)
        if not len(self):
            return numbers, numbers >= 0
        return numbers, (self._groups[:, 0][numbers] == hashes) & (numbers >= 0)

    @cached_property
    def points(self) -> Points:
        """After the last `add`: the representatives by number, with their groups' `counts`."""
        self._compact()
        return replace(self._kept[0], counts=self._groups[: len(self), 2].astype(np.int32))

    def _compact(self) -> None:
        parts, places = [piece.columns for piece in self._kept], self._groups[: len(self), 1].copy()
        self._kept.clear()
        names = [name for name in parts[0] if all(name in part for part in parts)]
        columns = {  # One at a time, so that memory holds only one twice.
            name: np.concatenate([part.pop(name) for part in parts]).take(places, axis=0)
            for name in names
        }
        self._kept.append(Points.of_columns(columns))
        self._groups[: len(self), 1] = np.arange(len(self))

    def _keys(self, points: Points) -> tuple[Array, Array]:
        heights = bands = np.empty(0, np.float32)
        if self._bands is not None and points.height is not None:
            heights, bands = for_kernel(points.height, np.float32), self._bands
        xyz = for_kernel(points.coordinates, np.float64)
        return _keys(xyz, self._size, self._votes_of(points), heights, bands)


def thinned(points: Points, size: float) -> tuple[Points, Array]:
    """The representatives of some points, and (N,) which is each point's."""
    groups = Representatives(size, room=len(points) // 2)
    numbers = groups.add(points)
    return groups.points, numbers


@kernel
def _keys(
    xyz: Array, size: float, votes: Array, heights: Array, bands: Array
) -> tuple[Array, Array]:
    """Each point's cube, with its votes and band mixed in; and the hash of its position."""
    keys, hashes = np.empty((len(xyz), 3), np.int64), np.empty(len(xyz), np.int64)
    kinds = np.zeros(len(xyz), np.int32)
    for band in bands:
        for i in range(len(heights)):
            kinds[i] += heights[i] > band
    for i in range(len(xyz)):
        kind, mixed = np.int64(kinds[i]), 0
        for source in range(len(votes)):
            kind = kind * 257 + votes[source, i]
        has_position = np.isfinite(xyz[i, 0] + xyz[i, 1] + xyz[i, 2])
        for d in range(3):  # The hash is of steps that no file rounds to.
            x = xyz[i, d] if has_position else 1e12 + i * 2 * size  # Alone, and far away.
            keys[i, d] = np.floor(x / size)
            mixed = (mixed ^ (mixed >> 32) ^ int(x * 9973.1 + 0.37)) * _MIXER
        keys[i, 2] += kind * _MIXER >> 30 << 30
        hashes[i] = mixed >> 2
    return keys, hashes


@kernel
def _choose(numbers: Array, hashes: Array, counts: Array, first: int, groups: Array) -> Array:
    """The rows that now represent a group. Their places follow on from `first`."""
    rows, taken = np.empty(len(numbers), np.int64), 0
    for i in range(len(numbers)):
        n = numbers[i]
        groups[n, 2] += counts[i]
        if hashes[i] < groups[n, 0]:
            if groups[n, 0] == _UNSEEN or groups[n, 1] < first:
                groups[n, 1], taken = first + taken, taken + 1
            groups[n, 0], rows[groups[n, 1] - first] = hashes[i], i
    return rows[:taken]
