"""What a learner knows of a point: its sources' scores, and the cloud around it.

The rows of a feature table are, in order:

1. Scores, as logarithms: each source's, the fused ones, and their means in four neighbourhoods.
2. Geometry: height, and shape at each level. With `texture`, that, and how the density changes
   from level to level. Then the `attributes`.
3. The density itself, which differs too much between scans to be learnt from.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from ucrg.core.arrays import NO_CLASS, Array, for_kernel
from ucrg.core.groups import Groups, group_numbers
from ucrg.core.kernels import non_allocating_kernel
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.geometry.features import NEIGHBOURHOODS, Surroundings, height_feature, shape_count, spread
from ucrg.geometry.pyramid import Pyramid
from ucrg.geometry.voxels import VoxelSums
from ucrg.learn import attributes
from ucrg.learn.attributes import FIELDS, Attribute
from ucrg.learn.texture import TEXTURE_COUNT, Texture

LEVELS = 5
SCORE_FLOOR = np.float32(0.02)
"""Below this, a probability's logarithm is mostly noise."""
SPARSE = 0.4
"""Metres. A scan with such voxels shows no branch, and has nothing to thin."""
_WIDEST_GRAIN = 0.025  # Metres.
_DENSITY_STEPS = (0, 1), (0, 2), (1, 4)


class Scales(Record):
    """The neighbourhoods that are used. Each level's voxels are twice as wide as the last's."""

    voxel: float = Field(gt=0)
    """The edge in metres of the finest."""
    shape_levels: int = Field(LEVELS, ge=1, le=LEVELS)
    texture: bool = True
    attributes: tuple[Attribute, ...] = ()

    @property
    def reach(self) -> float:
        return Pyramid.reach(self.voxel, LEVELS) + self.voxel

    @property
    def grain(self) -> float | None:
        """The edge of the cubes that a dense cloud is thinned to. Each lies within one voxel."""
        if not self.texture or self.voxel >= SPARSE:
            return None
        return self.voxel / 2 ** max(math.ceil(math.log2(self.voxel / _WIDEST_GRAIN)), 1)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(name for attribute in self.attributes for name in FIELDS[attribute])

    @property
    def geometry_count(self) -> int:
        texture = self.texture * (len(_DENSITY_STEPS) + TEXTURE_COUNT)
        shape = shape_count(self.shape_levels)
        return 1 + shape + texture + attributes.feature_count(self.attributes)

    @property
    def own_rows(self) -> Array:
        """Those of a point's own attributes and its nearest's, counted from the height's row."""
        first = self.geometry_count - attributes.feature_count(self.attributes)
        return first + np.flatnonzero(attributes.are_local(self.attributes))

    @property
    def broad_rows(self) -> Array:
        """Those that describe a place more than a point, counted from the height's row.

        They are the height, how the cloud fills space, the widest texture, and the density.
        """
        first = 1 + shape_count(self.shape_levels)
        widest = np.arange(TEXTURE_COUNT // 2, TEXTURE_COUNT * self.texture)
        return np.r_[: self.shape_levels, first + widest, self.geometry_count]


class Context:
    """A cloud's voxels at every level, from pieces that come with their (N, K) fused scores."""

    def __init__(
        self, scales: Scales, class_count: int, pieces: Iterable[tuple[Points, Array]]
    ) -> None:
        self._scales, self._class_count = scales, class_count
        finer = int(scales.texture)  # Voxels of half the size show the shape within the finest.
        self._width = class_count + attributes.channel_count(scales.attributes)
        sums = VoxelSums(scales.voxel / 2**finer, self._width)
        for points, scores in pieces:
            recorded = attributes.channels(scales.attributes, points.fields)
            values = np.column_stack([scores, *recorded]) if recorded else scores
            sums.add(points.coordinates, values, points.counts)
        voxels = sums.means()
        del sums
        if scales.texture:
            voxels = replace(voxels, values=np.column_stack([voxels.values, np.log(voxels.counts)]))
        self._pyramid = Pyramid(voxels, LEVELS + finer, first=finer)
        self._texture = Texture(self._pyramid) if scales.texture else None

    def describe(self, points: Points, means: Array, out: Array | None) -> None:
        """Fill the (neighbourhoods, K, N) mean scores, and if given the rows that follow them."""
        scales, k = self._scales, self._class_count
        pyramid, xyz = self._pyramid, points.coordinates
        if self._texture:  # What is far wider than a voxel is found once for each voxel.
            places, place_of = pyramid.voxels_of(xyz)
            coarser = pyramid.around(places, slice(1, None))
            around = Surroundings(pyramid.around(xyz, slice(1)), coarser, place_of)
        else:
            around = Surroundings(pyramid.around(xyz))
        around.shares(means)
        if out is None:
            return
        assert points.height is not None
        end = 1 + shape_count(scales.shape_levels)
        out[0] = height_feature(points.height)
        around.shapes(scales.shape_levels, out[1:end])
        rows = attributes.features(scales.attributes, points.fields, around, k)
        if self._texture:
            density = [around.means(level, self._width, 1)[0] for level in range(LEVELS)]
            spread(self._texture.at(places), place_of, out[end : end + TEXTURE_COUNT])
            steps = [density[fine] - density[coarse] for fine, coarse in _DENSITY_STEPS]
            rows, end = [*steps, *rows, density[2] + around.sizes[2]], end + TEXTURE_COUNT
        else:
            rows.append(around.sizes[2])
        for row, values in zip(out[end:], rows, strict=True):
            row[:] = values


def score_count(groups: Sequence[Groups], class_count: int, scales: Scales | None) -> int:
    """The rows before the geometry."""
    return sum(map(len, groups)) + class_count * (1 + len(NEIGHBOURHOODS) * bool(scales))


def own_scores(points: Points, groups: Sequence[Groups], fused: Array, out: Array) -> None:
    """Fill a row for each source's each group. Where it abstains, the (N, K) `fused` stand in."""
    fused, first = for_kernel(fused), 0
    for own, scores, votes in zip(groups, points.scores, points.votes, strict=True):
        firsts, rows = np.array([group[0] for group in own]), out[first : first + len(own)]
        _own_scores(scores, votes, firsts, fused, group_numbers(own), rows)
        first += len(own)


@non_allocating_kernel
def _own_scores(
    scores: Array, votes: Array, firsts: Array, fused: Array, group_of: Array, out: Array
) -> None:
    for i in range(len(scores)):
        total = 0.0
        for c in range(scores.shape[1]):
            total += scores[i, c]
        abstains, scale = votes[i] == NO_CLASS, 1 / total
        for group in range(len(firsts)):
            out[group, i] = 0.0 if abstains else scores[i, firsts[group]] * scale
        if abstains:
            for c in range(scores.shape[1]):
                if group_of[c] != NO_CLASS:
                    out[group_of[c], i] += fused[i, c]
