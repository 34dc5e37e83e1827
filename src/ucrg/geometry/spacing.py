"""How far apart a cloud's points are, whatever duplicates and dense patches it has."""

from collections.abc import Iterable

import numpy as np

from ucrg.core.arrays import Array, every_nth, finite
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.kdtree import KDTree
from ucrg.geometry.voxels import thin

_FINEST = 1e-4  # Metres.
_DUPLICATE = 1 / 4  # Of the spacing: points that are closer count as one.
_STRAY_SHARE, _MOST_STRAYS = 0.02, 5_000
_CROWDED = 8  # Times the points of the median voxel.
_FULL_VOTE = 1_000  # Points in a cloud.


def spacing_of(clouds: Iterable[Array]) -> float:
    """The median distance in metres from a point to its fourth nearest; 1 if there is none.

    Each cloud has one vote, unless it is tiny. A tie goes to the sparser cloud.
    """
    votes = [(_spacing(xyz), min(len(xyz), _FULL_VOTE)) for xyz in map(finite, clouds)]
    votes = [(spacing, weight) for spacing, weight in votes if spacing]
    if not votes:
        return 1.0
    spacings, weights = np.transpose(votes)
    return float(f"{max(-_weighted_median(-spacings, weights), _FINEST):.2g}")


def evened(xyz: Array, voxel: float) -> Array:
    """A mask that thins dense patches to the usual density, if they hold much of the cloud."""
    sites = Cells().add(cell_keys(xyz, voxel))
    counts = np.bincount(sites)
    crowded = counts > _CROWDED * np.median(counts)
    if counts[crowded].sum() < 0.3 * len(xyz):
        return np.ones(len(xyz), bool)
    shares = np.where(crowded, counts[~crowded].mean() / counts, 1)
    return np.random.default_rng(0).random(len(xyz)) < shares[sites]


def _spacing(xyz: Array) -> float:
    """As measured, unless duplicates or dense patches have clearly shrunk it; 0 if unknown."""
    distinct = thin(xyz - xyz[:1], _FINEST).xyz
    if len(distinct) < 5:
        return 0.0
    measured, corrected = float(np.median(_gaps(xyz))), _corrected_spacing(distinct)
    return measured if measured > 0.82 * corrected else corrected


def _gaps(xyz: Array) -> Array:
    """Sorted distances from some of the points to their fourth nearest."""
    return np.sort(KDTree(xyz).nearest(every_nth(xyz, 10_000), k=5)[0][:, 4])


def _corrected_spacing(xyz: Array) -> float:
    """What counts as a duplicate depends on the spacing, so approach it from above."""
    strays = min(_STRAY_SHARE * len(xyz), _MOST_STRAYS)
    spacing = float(np.ptp(xyz, axis=0).max() / len(xyz) ** (1 / 3)) * 4
    while spacing > _FINEST:
        points = _merged(xyz, spacing)
        if len(points) <= max(2 * strays, 4):
            spacing /= 3
            continue
        gaps = _gaps(points)
        found = _typical(gaps[: round(len(gaps) * (1 - strays / len(points)))])
        if found > 0.7 * spacing:
            return found
        spacing = found
    return spacing


def _typical(gaps: Array) -> float:
    """The median; or, if a dense patch has drawn that far down, the median outside the patch."""
    over_most_of_the_area = _weighted_median(gaps, gaps**2)
    overall, outside = np.median(gaps), np.median(gaps[gaps > 0.45 * over_most_of_the_area])
    return float(overall if overall > 0.7 * outside else outside)


def _merged(xyz: Array, spacing: float) -> Array:
    """Near-duplicates as one point. The second grid joins those that a face of the first split."""
    size = _DUPLICATE * spacing
    return thin(thin(xyz, size).xyz + size / 2, size).xyz


def _weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
