"""Spheres of voxels: what a network sees at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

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
        self._xyz, self._radius, self._cells = xyz, radius, Cells()
        numbers = self._cells.add(cell_keys(xyz, radius))
        self._order = np.argsort(numbers, kind="stable")
        self._starts = np.append(0, np.bincount(numbers).cumsum())
        self._steps = np.array(list(product((-1, 0, 1), repeat=3)))

    def around(self, centre: Array) -> Array:
        """Rows, in rising order."""
        near = self._cells.find(cell_keys(centre[None], self._radius) + self._steps)
        parts = [self._order[self._starts[n] : self._starts[n + 1]] for n in near[near >= 0]]
        rows = np.concatenate([np.empty(0, int), *parts])
        offsets = self._xyz[rows] - centre
        return np.sort(rows[np.einsum("nd,nd->n", offsets, offsets) < self._radius**2])

    def covering(self) -> Iterator[tuple[Array, Array]]:
        """Overlapping spheres that hold every voxel well inside at least one: centres and rows.

        They sit on a fixed lattice, so a voxel is in the same ones however the cloud is cut up.
        """
        for key in self._cells.keys:
            centre = (key + 0.5) * self._radius
            yield centre, self.around(centre)


def augmented(offsets: Array, rng: np.random.Generator) -> Array:
    """Turned about the vertical, perhaps mirrored, stretched a little, and jittered."""
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    stretch = rng.uniform(0.85, 1.15, 3) * (rng.choice([-1, 1]), 1, 1)
    return np.einsum("nd,de->ne", offsets, turn * stretch) + rng.normal(0, 0.03, offsets.shape)
