"""PointNet for segmentation: each point's own features beside their maximum over its sphere."""

import torch
from torch import Tensor, nn

from ucrg.sources.networks.base import Segmenter, dense
from ucrg.sources.networks.spheres import SphereBatch


class PointNet(Segmenter):
    radius = 7.0

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.local = nn.Sequential(dense(3 + inputs, 32), dense(32, 64))
        self.pooled = nn.Sequential(dense(64, 64), dense(64, 128))
        self.head = nn.Sequential(dense(64 + 128, 96), dense(96, 48), nn.Linear(48, classes))

    def forward(self, batch: SphereBatch) -> Tensor:
        sphere = self.tensor(batch.sphere)
        inputs = torch.cat([self.tensor(batch.xyz / self.radius), self.tensor(batch.inputs)], 1)
        local = self.local(inputs)
        overall = torch.segment_reduce(self.pooled(local), "max", lengths=torch.bincount(sphere))
        return self.head(torch.cat([local, overall.index_select(0, sphere)], 1))
