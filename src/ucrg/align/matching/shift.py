"""Recovering the constant shift of a source that was centred, and also thinned or shuffled."""

import numpy as np

from ucrg.align.scan import LocatedFile
from ucrg.core.arrays import Array, every_nth, finite
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.kdtree import KDTree

_SAMPLED, _PROBES = 200_000, 5_000
_SAME_POINT = 0.002  # Metres.


def find_shift(cloud: LocatedFile, source: KDTree, spacing: float, reach: float) -> Array:
    """(3,) what to add to the source to lay it on the cloud; zero unless a shift is evident.

    Two things count as evidence: many cloud points that then have an exact match in the source, or
    a fit that is clearly better than with no shift, and worse a little way off in any direction.
    """
    none = np.zeros(3)
    first = every_nth(finite(cloud.first_points()), _PROBES)
    distances = source.nearest(first, reach=reach)[0]
    extent = np.ptp(every_nth(source.points, _PROBES), axis=0).max()
    georeferenced = np.abs(source.points[0, :2]).max() > 100 * max(extent, 100)
    if not len(first) or (georeferenced and np.isfinite(distances).mean() > 0.5):
        return none
    if (distances < 1e-6).mean() > 0.05:
        return none

    step = cloud.file.count // _SAMPLED + 1
    sample = finite(np.concatenate([cloud.xyz(c)[::step].copy() for c in cloud.file.chunks()]))
    probes, points = every_nth(sample, _PROBES), every_nth(source.points, _SAMPLED)

    def misfit(shift: Array) -> float:
        return float(np.minimum(source.nearest(probes - shift, reach=reach)[0], reach).mean())

    guesses = [
        sample.mean(axis=0) - points.mean(axis=0),
        (sample.min(axis=0) + sample.max(axis=0) - points.min(axis=0) - points.max(axis=0)) / 2,
        _best_overlap(sample, points),
    ]
    fits = sorted(
        (_closest_point_fit(probes, source, guess, reach) for guess in guesses), key=misfit
    )
    for guess in (none, *fits, *guesses):
        if (exact := _exact_shift(every_nth(sample, 4 * _PROBES), source, guess)) is not None:
            return exact if np.abs(exact).max() > _SAME_POINT else none
    best, away = fits[0], 2 * spacing * np.vstack([np.eye(3), -np.eye(3)])
    rivals = [misfit(none), *(misfit(best + move) for move in away)]
    if misfit(best) >= 0.97 * min(rivals):
        return none
    steps = (points - points[0]) / max(spacing, 1e-9)
    is_lattice = np.abs(steps - steps.round()).max() < 0.05
    return _into_voxels(probes, source, best, spacing) if is_lattice else best


def _best_overlap(cloud: Array, source: Array) -> Array:
    """The shift at which coarse grids of the two overlap most, which a crop does not mislead."""
    size = max(np.ptp(cloud, axis=0).max(), np.ptp(source, axis=0).max(), 1e-3) / 80
    keys = [cell_keys(xyz - xyz.min(axis=0), size) for xyz in (cloud, source)]
    shape, axes = tuple(keys[0].max(axis=0) + keys[1].max(axis=0) + 2), (0, 1, 2)
    spectra = []
    for cells in keys:
        grid = np.zeros(shape, np.float32)
        grid[tuple(cells.T)] = 1
        spectra.append(np.fft.rfftn(grid))
    overlap = np.fft.irfftn(spectra[0] * spectra[1].conj(), shape, axes)
    lag = np.array(np.unravel_index(overlap.argmax(), shape))
    lag = np.where(lag > keys[0].max(axis=0), lag - shape, lag)
    return cloud.min(axis=0) - source.min(axis=0) + lag * size


def _closest_point_fit(probes: Array, source: KDTree, shift: Array, reach: float) -> Array:
    """Iterative closest point: move by the mean step to the nearest source point, and repeat."""
    for within in (3 * reach,) * 10 + (reach,) * 20:
        rows = source.nearest(probes - shift, reach=within)[1][:, 0]
        if (rows >= 0).any():
            shift = (probes[rows >= 0] - source.points[rows[rows >= 0]]).mean(axis=0)
    return shift


def _into_voxels(probes: Array, source: KDTree, shift: Array, size: float) -> Array:
    """Voxel centres lie off the surfaces, so the fit misplaces them. Put the probes inside."""

    def outside(shift: Array) -> float:
        nearest = source.points[source.nearest(probes - shift)[1][:, 0]]
        return float(np.clip(np.abs(probes - shift - nearest) - size / 2, 0, size / 4).sum())

    moves = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    for step in np.repeat(size / 2.0 ** np.arange(2, 7), 3):
        shift = min(shift + step * moves, key=outside)
    return shift


def _exact_shift(probes: Array, source: KDTree, shift: Array) -> Array | None:
    """The one step from a probe to a nearby source point that recurs far beyond chance, if any."""
    rows = source.nearest(probes - shift, k=min(8, len(source)))[1]
    steps = (probes[:, None] - source.points[rows]).reshape(-1, 3)
    cells = Cells()
    numbers = cells.add(cell_keys(steps + _SAME_POINT / 4, _SAME_POINT))
    votes = np.bincount(numbers)
    winner = votes.argmax()
    rivals = votes[np.abs(cells.keys - cells.keys[winner]).max(axis=1) > 1]
    if votes[winner] < max(12, 3 * rivals.max(initial=0)):
        return None
    return np.median(steps[numbers == winner], axis=0)
