"""Finding the points of one cloud that lie at given positions, in one pass and bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, has_position, in_blocks
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.kdtree import KDTree

_HELD = 2_000_000  # Points of the cloud that are searched at a time.
_BLOCK = 200_000  # Labels that are looked for at a time.
_TWINS = 4  # Of the points at one position, this many are found.
_CORNERS = np.array(list(product((-1, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Found:
    """Pairs of a label and a point. A label has several only if the points coincide.

    Attributes:
        label: (m,) which of the positions that were looked for.
        row: (m,) the point's row in its cloud.
        position: (m, 3) its coordinates in its file.
        distance: (m,) metres between the two.
        next_distance: (m,) metres to the nearest point at another position, if one is in reach.
    """

    label: Array
    row: Array
    position: Array
    distance: Array
    next_distance: Array

    def take(self, rows: Array) -> "Found":
        return Found(*(own[rows] for own in vars(self).values()))

    @staticmethod
    def join(parts: "list[Found]") -> "Found":
        empty = Found(np.empty(0, int), np.empty(0, int), np.empty((0, 3)), *np.empty((2, 0)))
        columns = zip(*(vars(part).values() for part in (empty, *parts)), strict=True)
        return Found(*map(np.concatenate, columns))


def nearest_points(scan: Scan, position: Array, reach: Array) -> Found:
    """The point nearest to each (n, 3) `position`, if it is within that one's `reach` in metres."""
    wanted, parts = scan.units.in_metres(position), []
    for rows, points in _points_around(scan, wanted, float(reach.max())):
        tree = KDTree(scan.units.in_metres(points))
        for labels in in_blocks(np.arange(len(wanted)), _BLOCK):
            distances, near = tree.nearest(wanted[labels], _TWINS, float(reach.max()))
            at, rank = np.nonzero(distances <= reach[labels, None])
            near, far = near[at, rank], np.full(len(at), np.inf)
            pairs = Found(labels[at], rows[near], points[near], distances[at, rank], far)
            parts.append(_nearest(pairs))
    return _nearest(Found.join(parts))


def points_at_rows(scan: Scan, rows: Array) -> Array:
    """(n, 3) the coordinates in its file of the cloud's rising `rows`."""
    parts, seen = [np.empty((0, 3))], 0
    for chunk in scan.file.chunks():
        first, last = np.searchsorted(rows, [seen, seen + len(chunk)])
        parts.append(chunk.at(rows[first:last] - seen, scan.axes))
        seen += len(chunk)
        if last == len(rows):
            break
    return np.concatenate(parts)


def _points_around(scan: Scan, wanted: Array, reach: float) -> Iterator[tuple[Array, Array]]:
    """Batches of rows and their coordinates, among which is every point within `reach`."""
    size, cells = 16 * reach, Cells()
    low, high = cell_keys(wanted - reach, size), cell_keys(wanted + reach, size)
    cells.add(low)
    split = (low != high).any(axis=1)
    for corner in _CORNERS[1:]:
        cells.add(np.where(corner > 0, high[split], low[split]))
    held: list[tuple[Array, Array]] = []
    seen = 0
    for chunk in scan.file.chunks():
        points = chunk.matrix(scan.axes)
        near = cells.find(cell_keys(scan.units.in_metres(points), size)) >= 0
        rows = np.flatnonzero(near & has_position(points))
        held.append((rows + seen, points[rows]))
        seen += len(chunk)
        count = sum(len(rows) for rows, _ in held)
        if count and (count >= max(_HELD, len(wanted)) or seen == scan.file.count):
            yield np.concatenate([own[0] for own in held]), np.concatenate([own[1] for own in held])
            held = []


def _nearest(pairs: Found) -> Found:
    """Of each label's pairs, those at the nearest position. A tie goes to the earlier row."""
    if (np.diff(pairs.label) > 0).all():
        return pairs
    pairs = pairs.take(np.lexsort((pairs.row, pairs.distance, pairs.label)))
    _, firsts, group = np.unique(pairs.label, return_index=True, return_inverse=True)
    same = (pairs.position == pairs.position[firsts[group]]).all(axis=1)
    others = np.minimum.reduceat(np.where(same, pairs.next_distance, pairs.distance), firsts)
    return Found(pairs.label, pairs.row, pairs.position, pairs.distance, others[group]).take(same)
