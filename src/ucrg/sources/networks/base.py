"""What the two networks have in common."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ucrg.core.arrays import Array


class Segmenter(nn.Module):
    """Gives (N, K) logits for a `SphereBatch` of spheres of `radius` voxels."""

    radius: ClassVar[float]

    def tensor(self, array: Array) -> Tensor:
        """`array` on this network's device, as float32 or int64."""
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int64)
        return torch.from_numpy(array).to(next(self.parameters()).device)


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), _Norm(outputs), nn.LeakyReLU(0.1))


class _Norm(nn.BatchNorm1d):
    """Batch normalisation that survives a batch of one point, as a tiny cloud's top level is."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) == 1:
            return super().forward(input.expand(2, -1))[:1]
        return super().forward(input)
