"""An encoder-decoder of rigid kernel point convolutions, after Thomas et al. (2019)."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor, nn

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.kdtree import KDTree
from ucrg.sources.networks.base import Segmenter, dense
from ucrg.sources.networks.spheres import SphereBatch

_WIDTHS = (32, 48, 80, 128)
_NEIGHBOURS, _REACH, _EXTENT = 16, 2.5, 1.2  # The last two are in voxels of each level.
_DIRECTIONS = np.vstack(
    [np.eye(3), -np.eye(3), np.array(list(product((-1, 1), repeat=3))) / 3**0.5]
)
_KERNEL_POINTS = np.vstack([np.zeros(3), 1.4 * _DIRECTIONS])  # The centre, and 14 around it.


@dataclass(frozen=True)
class _Level:
    """(N, n) `neighbours`, their (N, P, n) `influence` on each kernel point, and the (N,) `parent`
    of each point at the next level."""

    neighbours: Tensor
    influence: Tensor
    parent: Tensor


class _Convolution(nn.Module):
    """Each kernel point has its own weights, for the neighbours that lie near it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix = dense(len(_KERNEL_POINTS) * inputs, outputs)

    def forward(self, x: Tensor, level: _Level) -> Tensor:
        near = x.index_select(0, level.neighbours.ravel()).view(*level.neighbours.shape, -1)
        return self.mix(torch.bmm(level.influence, near).flatten(1))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.widen = dense(width, width // 2), dense(width // 2, width)
        self.convolve = _Convolution(width // 2, width // 2)

    def forward(self, x: Tensor, level: _Level) -> Tensor:
        return x + self.widen(self.convolve(self.narrow(x), level))


class KPConv(Segmenter):
    radius = 20.0

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first, self.own = _Convolution(1 + inputs, _WIDTHS[0]), dense(1 + inputs, _WIDTHS[0])
        self.blocks = nn.ModuleList(_Residual(width) for width in _WIDTHS)
        self.down = nn.ModuleList(dense(fine, coarse) for fine, coarse in pairwise(_WIDTHS))
        self.entering = nn.ModuleList(_Residual(width) for width in _WIDTHS[1:])
        self.up = nn.ModuleList(dense(fine + coarse, fine) for fine, coarse in pairwise(_WIDTHS))
        self.head = nn.Sequential(dense(_WIDTHS[0], _WIDTHS[0]), nn.Linear(_WIDTHS[0], classes))

    def forward(self, batch: SphereBatch) -> Tensor:
        levels = self._levels(batch)
        inputs = nn.functional.pad(self.tensor(batch.inputs), (1, 0), value=1.0)
        skips = [self.blocks[0](self.first(inputs, levels[0]) + self.own(inputs), levels[0])]
        for depth, (fine, coarse) in enumerate(pairwise(levels)):
            x = self.down[depth](skips[-1])
            pooled = x.new_zeros(len(coarse.parent), x.shape[1]).index_add(0, fine.parent, x)
            x = self.entering[depth](pooled / torch.bincount(fine.parent)[:, None], coarse)
            skips.append(self.blocks[depth + 1](x, coarse))
        x = skips.pop()
        for depth in reversed(range(len(skips))):
            upsampled = x.index_select(0, levels[depth].parent)
            x = self.up[depth](torch.cat([skips[depth], upsampled], 1))
        return self.head(x)

    def _levels(self, batch: SphereBatch) -> list[_Level]:
        """Grid subsamples of 1, 2, 4 and 8 voxels, with the spheres set too far apart to meet."""
        xyz, levels = batch.xyz + np.outer(batch.sphere, (256.0, 0, 0)), []
        for _ in _WIDTHS:
            neighbours = KDTree(xyz).nearest(xyz, _NEIGHBOURS, _REACH)[1]
            parent = Cells(len(xyz)).add(cell_keys(xyz, 2.0))
            parts = np.maximum(neighbours, 0), _influence(xyz, neighbours, _KERNEL_POINTS), parent
            levels.append(_Level(*map(self.tensor, parts)))
            sums = np.column_stack([np.bincount(parent, axis) for axis in xyz.T])
            xyz = sums / (2 * np.bincount(parent)[:, None])
        return levels


@kernel
def _influence(xyz: Array, neighbours: Array, kernel_points: Array) -> Array:
    """Linear falloff from each kernel point, scaled so that dense and sparse scans look alike."""
    out = np.zeros((len(xyz), len(kernel_points), _NEIGHBOURS), np.float32)
    offsets = np.empty((3, _NEIGHBOURS), np.float32)
    for i in range(len(xyz)):
        found = 0
        for j in range(_NEIGHBOURS):
            found += neighbours[i, j] >= 0
            for d in range(3):
                offsets[d, j] = (
                    xyz[neighbours[i, j], d] - xyz[i, d] if neighbours[i, j] >= 0 else 99
                )
        scale, one, extent = np.float32(found**-0.5), np.float32(1), np.float32(_EXTENT)
        for p in range(len(kernel_points)):
            x, y = np.float32(kernel_points[p, 0]), np.float32(kernel_points[p, 1])
            z = np.float32(kernel_points[p, 2])
            for j in range(_NEIGHBOURS):
                a, b, c = offsets[0, j] - x, offsets[1, j] - y, offsets[2, j] - z
                out[i, p, j] = scale * max(
                    one - np.sqrt(a * a + b * b + c * c) / extent, np.float32(0)
                )
    return out
