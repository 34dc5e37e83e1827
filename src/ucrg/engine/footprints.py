"""Where each tile of a survey lies, and which tiles are neighbours."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, finite
from ucrg.geometry.cells import Cells, column_keys
from ucrg.geometry.regions import near, within_boxes
from ucrg.geometry.terrain import Terrain

_SQUARE = 8.0  # Metres. Points in squares that touch are of one patch.
_STEPS = np.array([(1, -1, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)])
_STRAY_SHARE = 0.01  # Of the largest patch's points.


def bounding_box(scan: Scan) -> Array | None:
    """(2, 2) the least and greatest x and y in metres: from the header if that is plausible."""
    if (stated := scan.bounds) is not None and scan.file.count:
        box = stated[:, :2]
        if within_boxes(finite(scan.first_points()), box, 0.1).all():
            return box
    pieces = (finite(scan.xyz(chunk))[:, :2] for chunk in scan.file.chunks())
    boxes = np.array([(xy.min(axis=0), xy.max(axis=0)) for xy in pieces if len(xy)])
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]) if len(boxes) else None


def covering_another(boxes: Mapping[Path, Array]) -> list[Path]:
    """The tiles whose box holds another's middle, as when a stray point has stretched it."""
    middles = np.array([box.mean(axis=0) for box in boxes.values()])
    return [tile for tile, box in boxes.items() if within_boxes(middles, box, 0).sum() > 1]


def patches(scan: Scan) -> Array:
    """(P, 2, 2) a box for each connected patch of a tile's points. Stray points get none."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    squares, counts = Cells(), np.zeros(0)
    for chunk in scan.file.chunks():
        numbers = squares.add(column_keys(finite(scan.xyz(chunk)), _SQUARE))
        counts = np.pad(counts, (0, len(squares) - len(counts)))
        counts += np.bincount(numbers, minlength=len(squares))
    keys = squares.keys
    beside = np.array([squares.find(keys + step) for step in _STEPS])
    pairs = np.nonzero(beside >= 0)[1], beside[beside >= 0]
    _, patch = connected_components(coo_array((np.ones(len(pairs[0])), pairs), (len(keys),) * 2))
    sizes = np.bincount(patch, counts)
    large = np.flatnonzero(sizes >= _STRAY_SHARE * sizes.max())
    own = (keys[patch == number, :2] for number in large)
    return _SQUARE * np.array([[corners.min(axis=0), corners.max(axis=0) + 1] for corners in own])


def adjacent(footprints: Mapping[Path, Array], reach: float) -> dict[Path, list[Path]]:
    """For each tile's (P, 2, 2) boxes, the other tiles that are near enough to affect it."""
    owners = [tile for tile, boxes in footprints.items() for _ in boxes]
    corners = np.array([box for boxes in footprints.values() for box in boxes])

    def neighbours(tile: Path) -> list[Path]:
        found = (i for box in footprints[tile] for i in near(corners, box, reach + Terrain.REACH))
        return [other for other in dict.fromkeys(owners[i] for i in found) if other != tile]

    return {tile: neighbours(tile) for tile in footprints}
