"""Trusting an ensemble only where its members agree, as models of format version 1 do.

Where two members differ from each other by much of what they change in the prior, they are
extrapolating, and the prior stands.
"""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.geometry.pyramid import MOMENTS, Pyramid
from ucrg.geometry.voxels import position_hashes, thin

_FULL_TRUST, _NO_TRUST = 0.25, 0.6  # Ratios of the difference to the change.
_SMALL, _LARGE = 0.35, 0.5  # Changes.
_VOXELS, _LEVELS, _ONE_IN = 4, 3, 12


def difference_and_change(members: list[Array], prior: Array) -> Array:
    """(2, N) total variation distances: between two members, and of their mean from the prior."""
    one, other = members[0], members[-1]
    return np.abs([one - other, (one + other) / 2 - prior]).sum(axis=1) / 2


def is_probed(xyz: Array) -> Array:
    """(N,) a scatter of points that is the same however a cloud is cut."""
    return position_hashes(xyz) % _ONE_IN == 0


class RegionalAgreement:
    """The `difference_and_change` at probed points, averaged over regions 16 voxels wide."""

    def __init__(self, xyz: Array, measured: Array, voxel: float) -> None:
        self._sums = Pyramid(thin(xyz, _VOXELS * voxel, measured.T), _LEVELS, _LEVELS - 1)

    @staticmethod
    def reach(voxel: float) -> float:
        return Pyramid.reach(_VOXELS * voxel, _LEVELS)

    def around(self, xyz: Array) -> Array:
        return self._sums.around(xyz)[0, MOMENTS:]


def trust(own: Array, around: Array | None) -> Array:
    """(N,) from 0 to 1. Without a region to judge by, only a large change is trusted."""
    difference, change = own if around is None else around + np.float32(0.1) * own
    agreed = np.interp(difference / (change + 1e-3), (_FULL_TRUST, _NO_TRUST), (1, 0))
    large = np.interp(change, (_SMALL, _LARGE), (0, 1)) if around is None else 1
    return (agreed * large).astype(np.float32)
