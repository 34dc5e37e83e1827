"""Spheres of voxels: what a network sees at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ucrg.core.arrays import Array
from ucrg.geometry.cells import Cells, cell_keys


@dataclass(frozen=True, eq=False)
class SphereBatch:
    """Spheres one after another: (N, 3) `xyz` in voxels from each one's centre, (N, C) `inputs`,
    and the (N,) number of each point's `sphere`."""

    xyz: Array
    inputs: Array
    sphere: Array

    @staticmethod
    def of(offsets: Sequence[Array], inputs: Sequence[Array]) -> "SphereBatch":
        sphere = np.repeat(np.arange(len(offsets)), [len(own) for own in offsets])
        return SphereBatch(np.concatenate(offsets), np.concatenate(inputs), sphere)


class Spheres:
    """Finds the voxels within `radius` of a centre."""

    def __init__(self, xyz: Array, radius: float) -> None:
        self._tree, self._radius = cKDTree(xyz, balanced_tree=False), radius

    def around(self, centre: Array) -> Array:
        """Rows, in rising order."""
        return np.array(self._tree.query_ball_point(centre, self._radius, return_sorted=True), int)

    def covering(self) -> Iterator[tuple[Array, Array]]:
        """Overlapping spheres that hold every voxel well inside at least one: centres and rows.

        They sit on a fixed lattice, so a voxel is in the same ones however the cloud is cut up.
        """
        cells = Cells()
        cells.add(cell_keys(self._tree.data, self._radius))
        for centre in (cells.keys + 0.5) * self._radius:
            yield centre, self.around(centre)


def augmented(offsets: Array, rng: np.random.Generator) -> Array:
    """Turned about the vertical, perhaps mirrored, stretched a little, and jittered."""
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    stretch = rng.uniform(0.85, 1.15, 3) * (rng.choice([-1, 1]), 1, 1)
    return np.einsum("nd,de->ne", offsets, turn * stretch) + rng.normal(0, 0.03, offsets.shape)
