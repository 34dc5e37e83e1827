"""Which axis of a cloud points up, judged from its ground or from a tree's stem."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.axes import turned
from ucrg.geometry.kdtree import KDTree
from ucrg.geometry.scale import local_relief

_SIDES = ("y", "-y", "x", "-x")
_CELLS, _FEWEST_POINTS = 64, 300
_TALLEST_TREE = 120.0  # Metres.
_STEEPEST, _LEVEL = 62, 32  # Degrees. Seen from the side, ground of 55 has a slope of 35.


@dataclass(frozen=True)
class Ground:
    """A dense layer at the bottom of a cloud. The cut edge of a tile is even, but not dense."""

    share: float
    """Of the points, those that stand over the layer."""
    cover: float
    """Of the cloud's rectangle, the share that the layer covers."""
    slope: float
    """In degrees."""
    height: float
    """Of what stands on it."""

    @staticmethod
    def under(xyz: Array) -> "Ground":
        cell, z = _cells(xyz, _CELLS), xyz[:, 2]
        plane = np.column_stack([xyz[:, :2] - xyz[0, :2], np.ones(len(z))])
        lowest = np.flatnonzero(z == _least_in(cell, z))
        lowest = kept = lowest[np.unique(cell[lowest], return_index=True)[1]]
        for _ in range(4):  # Crowns and roofs hide the ground in some cells.
            fit = np.linalg.lstsq(plane[kept], z[kept])[0]
            misfit = np.abs(z[lowest] - plane[lowest] @ fit)
            kept = lowest[misfit <= 1.5 * np.median(misfit)]
        above = z - plane @ fit
        floor, height = _least_in(cell, above), float(np.quantile(above, 0.97))
        layer = 0.07 * height
        within = np.bincount(cell, above - floor < layer)
        next_two = np.bincount(cell, above - floor < 3 * layer) - within
        dense = ((within > next_two + 1)[cell]) & (np.abs(floor) < 2 * layer)
        slope = np.degrees(np.arctan(np.hypot(*fit[:2])))
        return Ground(dense.mean(), len(np.unique(cell[dense])) / _CELLS, slope, height)


def stands_on_ground(xyz: Array) -> bool:
    """Whether there is evidence that z is up, in a sample without stray points."""
    if len(xyz) < _FEWEST_POINTS:
        return False
    ground = Ground.under(xyz)
    return ground.share > 0.4 and ground.cover > 0.25 and ground.slope < _STEEPEST


def side_that_is_up(xyz: Array) -> str | None:
    """For a sample in metres without stray points: x, -x, y or -y, if that is plainly up."""
    if len(xyz) < _FEWEST_POINTS or stands_on_ground(xyz) or _share_in_stem(xyz):
        return None
    ground = Ground.under(xyz)
    if ground.slope < _STEEPEST and ground.height < np.ptp(xyz[:, :2], axis=0).min() / 10:
        return None  # Bare ground, or a roof.
    views = {up: turned(xyz, up) for up in _SIDES}
    share, up = max((_share_in_stem(view), up) for up, view in views.items())
    if share:
        return up
    *_, (rival, _), (share, up) = sorted((_share_over_level_ground(views[up]), up) for up in _SIDES)
    if share > max(0.5, ground.share + 0.35, rival + 0.1):
        return up
    if np.ptp(xyz[:, 2]) < _TALLEST_TREE or local_relief(xyz) < _TALLEST_TREE:
        return None
    wide = [up for up in _SIDES if _is_a_wide_tile(views[up])]
    return min(wide, key=lambda up: _roughness_below(views[up]), default=None)


def _share_over_level_ground(xyz: Array) -> float:
    ground = Ground.under(xyz)
    across = np.ptp(xyz[:, :2], axis=0)
    is_an_area = across.min() > max(3, across.max() / 4) and ground.cover > 0.4
    return ground.share if is_an_area and ground.height > 3 and ground.slope < _LEVEL else 0.0


def _share_in_stem(xyz: Array) -> float:
    """Of the points in a tree's lowest third, those in its stem; 0 if this is no upright tree."""
    xyz = xyz - xyz.min(axis=0)
    across, tall = xyz[:, :2].max(axis=0), xyz[:, 2].max()
    if tall < max(8, 1.4 * across.max()) or across.min() < max(across.max() / 2.5, tall / 8):
        return 0.0
    low = xyz[xyz[:, 2] < tall / 3]
    cell = _cells(low, int(np.ptp(low[:, :2], axis=0).prod() / (tall / 50) ** 2) + 1)
    axis = low[cell == np.bincount(cell).argmax(), :2].mean(axis=0)
    radii = np.linalg.norm(low[:, :2] - axis, axis=1) / (tall / 40)
    in_stem = radii < 1
    level = (low[:, 2] / tall * 18).astype(int).clip(max=5)
    stem, everything = np.bincount(level, in_stem, 6), np.bincount(level, minlength=6)
    is_unbroken = (stem >= np.maximum(2, 0.08 * everything)).all()
    stands_free = in_stem.sum() > max(0.55 * (radii < 3).sum(), 0.25 * len(low))
    is_under_crown = (np.abs(axis / across - 0.5) < 0.48).all()
    return float(in_stem.mean()) if is_unbroken and stands_free and is_under_crown else 0.0


def _is_a_wide_tile(xyz: Array) -> bool:
    """A layer no thicker than a forest over a wide area, whose ground need be no plane."""
    *across, tall = np.ptp(xyz, axis=0)
    covers_area = len(np.unique(_cells(xyz, _CELLS))) > 0.75 * _CELLS
    is_wide = min(across) > max(2 * _TALLEST_TREE, 1.5 * tall)
    return bool(covers_area and is_wide and local_relief(xyz) < _TALLEST_TREE / 2)


def _roughness_below(xyz: Array) -> float:
    """How far the lowest points of small cells depart from a plane through their neighbours."""
    lowest = xyz[xyz[:, 2] == _least_in(_cells(xyz, len(xyz) // 8), xyz[:, 2])]
    rows = KDTree(lowest[:, :2]).nearest(lowest[:, :2], k=8)[1]
    around = lowest[rows] - lowest[rows].mean(axis=1, keepdims=True)
    return float(np.linalg.svd(around, compute_uv=False)[:, 2].mean())


def _cells(xyz: Array, count: int) -> Array:
    """(N,) each point's cell, in a horizontal grid of about `count` squares."""
    xy = xyz[:, :2] - xyz[:, :2].min(axis=0)
    size = xy.max(axis=0) * (1 + 1e-9) + 1e-9
    across = np.clip(np.sqrt(count * size / size[::-1]).round(), 1, count).astype(int)
    return (xy / size * across).astype(int) @ (across[1], 1)


def _least_in(cell: Array, values: Array) -> Array:
    """(N,) the least of `values` in each point's cell."""
    least = np.full(cell.max() + 1, np.inf)
    np.minimum.at(least, cell, values)
    return least[cell]
