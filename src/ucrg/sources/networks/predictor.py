"""A trained network as a rule over clouds: overlapping spheres vote on each voxel."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError
from ucrg.core.points import Points
from ucrg.core.rule import Decider
from ucrg.sources.network_form import NetworkForm
from ucrg.sources.networks.base import Segmenter
from ucrg.sources.networks.kpconv import KPConv
from ucrg.sources.networks.pointnet import PointNet
from ucrg.sources.networks.spheres import SphereBatch, Spheres
from ucrg.sources.subsample import Subsample

ARCHITECTURES: Mapping[str, type[Segmenter]] = {"pointnet": PointNet, "kpconv": KPConv}
_BATCH_POINTS = 20_000


def build(form: NetworkForm) -> Segmenter:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return ARCHITECTURES[form.architecture](len(form.centre), form.classes).to(device)


def load_weights(network: Segmenter, weights: Mapping[str, Array]) -> None:
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError:
        raise UcrgError("the model's weights do not fit its network. Train it again.") from None


@dataclass(frozen=True, eq=False)
class NetworkRule:
    form: NetworkForm
    network: Segmenter

    @staticmethod
    def of(form: NetworkForm, weights: Mapping[str, Array]) -> "NetworkRule":
        load_weights(network := build(form), weights)
        return NetworkRule(form, network.eval())

    @property
    def voxel(self) -> float:
        return self.form.voxel

    @property
    def needs_height(self) -> bool:
        return self.form.needs_height

    @property
    def grain(self) -> None:
        return None

    @property
    def reach(self) -> float:
        return (2 * self.network.radius + 2) * self.form.voxel

    def prepare(self, pieces: Iterable[Points]) -> Decider:
        form = self.form
        cloud = Subsample(pieces, form.voxel, form.field_count)
        xyz, inputs = cloud.points.coordinates, form.inputs(cloud.points)
        votes, radius = np.zeros((len(xyz) + 1, form.classes)), self.network.radius
        for group in _groups(Spheres(xyz, radius * form.voxel).covering()):
            offsets = [(xyz[rows] - centre) / form.voxel for centre, rows in group]
            batch = SphereBatch.of(offsets, [inputs[rows] for _, rows in group])
            with torch.inference_mode():
                probabilities = self.network(batch).softmax(dim=1).cpu().numpy()
            # A voxel near a sphere's edge sees half of its surroundings, so its vote counts less.
            weight = 1.001 - np.square(batch.xyz).sum(axis=1, keepdims=True) / radius**2
            np.add.at(votes, np.concatenate([rows for _, rows in group]), weight * probabilities)
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-30)
        return lambda points: Decision.of_scores(
            votes[cloud.voxel_of(points.coordinates)].astype(np.float32)
        )


def _groups(spheres: Iterable[tuple[Array, Array]]) -> Iterator[list[tuple[Array, Array]]]:
    group, size = [], 0
    for centre, rows in spheres:
        group.append((centre, rows))
        if (size := size + len(rows)) >= _BATCH_POINTS:
            yield group
            group, size = [], 0
    if group:
        yield group
