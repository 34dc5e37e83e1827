"""Training a network on random spheres, with checkpoints from which it resumes exactly."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.labelled import LabelledPoints
from ucrg.geometry.spacing import spacing_of
from ucrg.sources.network_form import NetworkForm
from ucrg.sources.networks.base import Segmenter
from ucrg.sources.networks.predictor import build, load_weights
from ucrg.sources.networks.spheres import SphereBatch, Spheres, augmented
from ucrg.sources.recipe import Recipe
from ucrg.sources.subsample import Subsample
from ucrg.sources.trained import CheckpointFile

STEPS = 2000
CHECKPOINT_SECONDS = 20.0
_BATCH_POINTS, _RATE = 10_000, 0.006


class _TrainingBatches:
    """Batches of augmented spheres, centred more often on rare classes."""

    def __init__(self, clouds: Sequence[LabelledPoints], form: NetworkForm, radius: float) -> None:
        self._form, self._clouds = form, []
        for cloud in clouds:
            thinned = Subsample([cloud.points], form.voxel, form.field_count)
            labels = np.full(len(thinned.points), NO_CLASS, np.uint8)
            known = cloud.labels != NO_CLASS
            labels[thinned.voxel_of(cloud.points.coordinates[known])] = cloud.labels[known]
            xyz = thinned.points.coordinates
            spheres = Spheres(xyz, radius * form.voxel)
            self._clouds.append((xyz, form.inputs(thinned.points), labels, spheres))
        every = np.concatenate([labels for _, _, labels, _ in self._clouds])
        self.sizes = np.bincount(every, minlength=NO_CLASS + 1)
        chance = (every != NO_CLASS) / np.sqrt(self.sizes[every])
        self._cumulative = np.cumsum(chance / chance.sum())
        self._starts = np.cumsum([0, *(len(labels) for _, _, labels, _ in self._clouds)])
        self._jitter = radius * form.voxel / 4

    def batch(self, rng: np.random.Generator) -> tuple[SphereBatch, Array]:
        offsets, inputs = [], []
        labels: list[Array] = []
        while sum(map(len, labels)) < _BATCH_POINTS and len(labels) < 128:
            voxel = min(np.searchsorted(self._cumulative, rng.random()), self._starts[-1] - 1)
            number = np.searchsorted(self._starts, voxel, side="right") - 1
            xyz, values, truth, spheres = self._clouds[number]
            centre = xyz[voxel - self._starts[number]] + rng.uniform(-1, 1, 3) * self._jitter
            rows = spheres.around(centre)
            rows = rng.permutation(rows)[: int(len(rows) * min(rng.uniform(0.4, 1.4), 1)) + 1]
            offsets.append(augmented((xyz[rows] - centre) / self._form.voxel, rng))
            inputs.append(values[rows])
            labels.append(truth[rows])
        return SphereBatch.of(offsets, inputs), np.concatenate(labels)


def train_segmenter(
    clouds: Sequence[LabelledPoints],
    class_weights: Array,
    recipe: Recipe,
    checkpoints: CheckpointFile,
    advance: Callable[[int], None],
) -> tuple[NetworkForm, dict[str, Array]]:
    form = NetworkForm(
        architecture=recipe.kind,
        classes=len(class_weights),
        voxel=spacing_of(cloud.points.coordinates for cloud in clouds),
        needs_height=recipe.uses_height,
        field_count=len(recipe.fields),
        **NetworkForm.scaling([cloud.points for cloud in clouds], recipe.uses_height),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = build(form)
    batches, steps = _TrainingBatches(clouds, form, network.radius), recipe.steps or STEPS
    balance = np.maximum(batches.sizes[: form.classes], 1) ** -0.25
    weights = network.tensor(class_weights * balance / balance.mean())
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)

    first = _restore(network, optimiser, state) if (state := checkpoints.load()) else 0
    advance(first)
    saved = time.monotonic()
    for step in range(first, steps):
        batch, labels = batches.batch(np.random.default_rng([recipe.seed, step]))
        warm_up, decay = min((step + 1) / (0.05 * steps), 1), (1 + np.cos(np.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = _RATE * float(warm_up * decay)
        if (labels != NO_CLASS).any():
            truth = network.tensor(labels)
            loss = cross_entropy(network(batch), truth, weights, ignore_index=NO_CLASS)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
        if time.monotonic() - saved >= CHECKPOINT_SECONDS:
            checkpoints.save(_state(network, optimiser, step + 1))
            saved = time.monotonic()
        advance(1)
    return form, _arrays(network.state_dict())


def _arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def _state(network: Segmenter, optimiser: torch.optim.Optimizer, step: int) -> dict[str, Array]:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor for name, tensor in moments.items()}
    return _arrays(tensors) | {"progress/step": np.array([step])}


def _restore(
    network: Segmenter, optimiser: torch.optim.Optimizer, state: Mapping[str, Array]
) -> int:
    parts: dict[str, dict[str, Array]] = {}
    for key, array in state.items():
        owner, name = key.split("/")
        parts.setdefault(owner, {})[name] = array
    load_weights(network, parts.pop("network"))
    step = int(parts.pop("progress")["step"][0])
    moments = {
        int(n): {name: torch.tensor(a) for name, a in own.items()} for n, own in parts.items()
    }
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return step
