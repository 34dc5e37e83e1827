"""Roofs and ground are both smooth patches, but a roof ends at walls that face several ways."""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import map_spans, non_allocating_kernel
from ucrg.geometry.cells import Cells, column_keys, slot_of
from ucrg.geometry.terrain.grid import Grids, around
from ucrg.geometry.terrain.planes import STEEPEST

_DIRECTIONS = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (-1, 0), (0, -1), (-1, -1), (-1, 1)])
_LONGEST_STEP, _LONGEST_LOOK = 3, 10  # In metres: within a patch, and for the foot of a wall.
_NOTHING, _WALL = -1, -2


def roofs_and_ground(lowest: Array, slopes: Array, grids: Grids) -> tuple[Array, Array]:
    """(N,) which of the columns' `lowest` points are on a roof, and which surely on the ground.

    `slopes` (N, 2) are those of the sheets that the points lie on, or NaN. Noise is all NaN.
    """
    from scipy.sparse import coo_array, csgraph

    rows = np.flatnonzero(~np.isnan(slopes[:, 0]))
    found = np.empty((len(rows), len(_DIRECTIONS)), np.int32)
    table = grids(1.0).cells.slots, grids(1.0).cells.keys, lowest, slopes
    map_spans(lambda a, b: _look_around(*table, rows[a:b], found[a:b]), len(rows), 4096)
    own, way = np.divmod(np.flatnonzero(found[:, :4] >= 0), 4)
    links = coo_array((np.ones(len(own), bool), (rows[own], found[own, way])), (len(lowest),) * 2)
    patches = csgraph.connected_components(links, directed=False)[1]

    own, ways = np.divmod(np.flatnonzero(found == _WALL), len(_DIRECTIONS))
    smooth = np.floor(lowest.take(rows, axis=0))
    area, enclosed, faces_one_way = _outlines(smooth, patches[rows], own, _DIRECTIONS[ways])
    # A bridge belongs to the ground's own patch, but has a wall on each side.
    z, blocks, squares = lowest[:, 2], grids(8.0), grids(2.0)
    tops = np.array([blocks.least_nearby(z, 1, rows[own[ways == way]]) for way in range(8)])
    deck = np.maximum(tops[:4], tops[4:]).min(axis=0)
    is_bridge = z[rows] > deck[blocks.squares[rows]] - 1
    is_roof, is_ground = np.zeros((2, len(lowest)), bool)
    is_roof[rows] = (enclosed > 0.15) & ~faces_one_way
    is_ground[rows] = (enclosed < 0.05) & (area >= 12) & ~is_bridge
    # The rough parts of a roof are in no patch.
    roof = squares.least_nearby(z, 1, is_roof).take(squares.squares)
    return (z > roof - 1) & ~is_ground, is_ground


def _outlines(xyz: Array, patches: Array, rows: Array, ways: Array) -> tuple[Array, Array, Array]:
    """For each point, of its patch within about 70 m: the area, how much of it walls enclose (from
    0 to 1), and whether they face one way, as a cliff does. Walls lie in `ways` from `rows`.
    """
    keys, pieces = column_keys(xyz, 16.0), Cells()
    keys[:, 2] = patches
    numbers = pieces.add(keys)
    near = around(pieces, 4)

    def total(of: Array, values: Array | None = None) -> Array:
        return np.bincount(of, values, len(pieces) + 1).take(near).sum(axis=0)

    walls, lengths = numbers[rows], np.hypot(*ways.T)
    facing = np.hypot(*(total(walls, way / lengths) for way in ways.T))
    # The steps out from the centre to the walls add up to the area, once for each of the four
    # axes. The walls of a pit face inwards, and count against it.
    area, steps = total(numbers), total(walls) / 2
    for position, way in zip(xyz.T, ways.T / lengths**2, strict=False):
        centre = total(numbers, position) / area
        steps += total(walls, position[rows] * way) - centre * total(walls, way)
    return area[numbers], (steps / (4 * area))[numbers], (facing >= 0.7 * total(walls))[numbers]


@non_allocating_kernel
def _look_around(
    slots: Array, keys: Array, xyz: Array, slopes: Array, rows: Array, found: Array
) -> None:
    """In each direction from each of `rows`, the next point of its patch, or how the patch ends.
    Higher points, such as a parapet or a crown, are looked past.
    """
    for i, n in enumerate(rows):
        a, b, sx, sy = keys[n, 0], keys[n, 1], slopes[n, 0], slopes[n, 1]
        is_level = sx * sx + sy * sy < 0.5**2
        for way, (east, north) in enumerate(_DIRECTIONS):
            found[i, way] = _NOTHING
            for gap in range(1, _LONGEST_LOOK + 1):
                m = slots[slot_of(slots, keys, a + gap * east, b + gap * north, 0)]
                if m < 0:
                    continue
                x, y, z = xyz[m, 0] - xyz[n, 0], xyz[m, 1] - xyz[n, 1], xyz[m, 2] - xyz[n, 2]
                run, rise = np.sqrt(x * x + y * y), z - sx * x - sy * y
                tolerance = 0.4 + 0.05 * run
                if rise < -tolerance:
                    if rise < -1.5 - 0.3 * run and (is_level or z < -STEEPEST * run):
                        found[i, way] = _WALL
                    break
                if rise < tolerance and not np.isnan(slopes[m, 0]):
                    if gap <= _LONGEST_STEP and abs(z - slopes[m, 0] * x - slopes[m, 1] * y) < 0.5:
                        found[i, way] = m
                    break
