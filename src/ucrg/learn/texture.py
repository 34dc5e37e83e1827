"""Texture: the shape at every place in a cloud, averaged over the places nearby.

One point's neighbourhood may look like a twig by chance. In a branch, those of its neighbours do
too, and the cloud goes on along their axis but not across it.
"""

from dataclasses import replace

import numpy as np

from ucrg.core.arrays import Array
from ucrg.geometry.features import Surroundings, principal_axes, shape_count
from ucrg.geometry.pyramid import MOMENTS, Pyramid

# Of the shape at three levels: line, sheet or volume; and five measures of the first two.
_SHAPES = np.r_[0:7, 10:15]
_PROBES = (0, 2.5), (0, 5), (1, 2)  # Along the main axis or the normal, and how many voxels away.
_WIDTH, _BLOCK = len(_SHAPES) + 2 * len(_PROBES), 4000
_FIRST_LEVEL, _LEVELS = 1, 3

TEXTURE_COUNT = _WIDTH * (_LEVELS - _FIRST_LEVEL)


class Texture:
    """Is measured once in each of the `pyramid`'s finest voxels."""

    def __init__(self, pyramid: Pyramid) -> None:
        sites = pyramid.finest_voxels()
        values = np.empty((len(sites), _WIDTH), np.float32)
        for first in range(0, len(sites), _BLOCK):
            values[first : first + _BLOCK] = _describe(pyramid, sites.xyz[first : first + _BLOCK]).T
        self._means = Pyramid(replace(sites, values=values), _LEVELS, _FIRST_LEVEL)

    def at(self, xyz: Array) -> Array:
        """(`TEXTURE_COUNT`, N) features."""
        sums = self._means.around(xyz)
        return (sums[:, MOMENTS:] / np.maximum(sums[:, :1], np.float32(1e-9))).reshape(-1, len(xyz))


def _describe(pyramid: Pyramid, xyz: Array) -> Array:
    sums = pyramid.around(xyz, slice(3), values=False)
    around, shapes = Surroundings(sums), np.empty((shape_count(3), len(xyz)), np.float32)
    around.shapes(3, shapes)
    rows, axes = [*shapes[_SHAPES]], principal_axes(sums[1]) * pyramid.sizes[0]
    for axis, distance in _PROBES:
        ends = (xyz + sign * distance * axes[axis] for sign in (1, -1))
        one, other = (np.log(pyramid.count_at(end) + np.float32(0.5)) for end in ends)
        rows += [np.minimum(one, other) - around.sizes[0], np.maximum(one, other) - around.sizes[0]]
    return np.array(rows)
