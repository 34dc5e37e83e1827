"""The `height` and `geometry` sources: boosted trees on shape at several scales.

One point per voxel is classified. A point then takes half of its probabilities from its own voxel,
and half from the voxels around it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import Array, has_position, in_blocks
from ucrg.core.decision import Decision
from ucrg.core.kernels import map_threads
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.core.rule import Decider
from ucrg.geometry.features import (
    NEIGHBOURHOODS,
    Surroundings,
    height_feature,
    shape_count,
    usable_levels,
)
from ucrg.geometry.pyramid import Pyramid
from ucrg.geometry.spacing import spacing_of
from ucrg.geometry.voxels import spatial_order
from ucrg.learn.examples import Copy, draw_examples
from ucrg.learn.perceptron import softmax
from ucrg.learn.trees import Trees, train_trees
from ucrg.sources.recipe import Recipe
from ucrg.sources.subsample import Subsample

_LEVELS, _CONTEXT_LEVELS, _FIELD_LEVEL = 6, 5, 2
_COPIES = (
    Copy(70_000),
    Copy(20_000, slope=1.0),
    Copy(30_000, density=0.3, slope=0.5),
    Copy(10_000, density=0.1),
)
_ROUNDS, _BLOCK = 120, 8000
_CONTEXT = np.array([0.2, 0.15, 0.1, 0.05], np.float32)  # The weight of each neighbourhood.


class Boosted(Record):
    voxel: float = Field(gt=0)
    """The finest scale in metres: the training clouds' point spacing."""
    levels: int = Field(ge=2, le=_LEVELS)
    needs_height: bool
    field_count: int = Field(ge=0)
    trees: Trees

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.trees.inputs != shape_count(self.levels) + self.needs_height + 2 * self.field_count:
            raise ValueError("the trees are for other features")
        return self

    @property
    def grain(self) -> None:
        return None

    @property
    def reach(self) -> float:
        levels = max(self.levels, _FIELD_LEVEL + 1), _CONTEXT_LEVELS
        return sum(Pyramid.reach(self.voxel, count) for count in levels) + 2 * self.voxel

    def prepare(self, pieces: Iterable[Points]) -> Decider:
        """As `LocalRule.prepare`. A point without coordinates gets no prediction."""
        cloud = Subsample(pieces, self.voxel, self.field_count)
        shapes = _shapes(cloud, self.levels)

        def classify(points: Points) -> Array:
            features = _features(points, shapes, self.levels, self.needs_height)
            return softmax(self.trees.logits(features))

        k = self.trees.outputs
        probabilities = _by_block(classify, cloud.points, np.arange(len(cloud.points)), k)
        context = Pyramid(cloud.with_values(probabilities), _CONTEXT_LEVELS)

        def with_context(points: Points) -> Array:
            means = np.empty((len(NEIGHBOURHOODS), k, len(points)), np.float32)
            Surroundings(context.around(points.coordinates)).shares(means)
            own = probabilities[cloud.voxel_of(points.coordinates)].T
            return (1 - _CONTEXT.sum()) * own + (_CONTEXT[:, None, None] * means).sum(axis=0)

        def predict(points: Points) -> Decision:
            order = spatial_order(points.coordinates, self.voxel)
            order = order[has_position(points.coordinates)[order]]
            return Decision.of_scores(_by_block(with_context, points, order, k))

        return predict


def train_boosted(
    clouds: Sequence[LabelledPoints], class_weights: Array, recipe: Recipe
) -> Boosted:
    """Each cloud also serves thinned, so that the model copes with sparser scans."""
    rng, k = np.random.default_rng(recipe.seed), len(class_weights)
    positions = [cloud.points.coordinates for cloud in clouds]
    voxel = spacing_of(positions)
    levels = usable_levels(positions, voxel, _LEVELS)

    def describe(points: Points, rows: Array) -> Array:
        thinned = Subsample([points], voxel, len(recipe.fields))
        voxels = thinned.points.take(thinned.voxel_of(points.coordinates[rows]))
        return _features(voxels, _shapes(thinned, levels), levels, recipe.uses_height)

    examples, _ = draw_examples(clouds, _COPIES, describe, rng)
    weights, rounds = examples.weights * class_weights[examples.labels], recipe.steps or _ROUNDS
    examples = replace(examples, weights=weights / weights.mean())
    rate = min(12 / rounds, 0.4)
    trees = train_trees(examples, k, rounds=rounds, leaves=32, rate=rate, seed=recipe.seed)
    return Boosted(
        voxel=voxel,
        levels=levels,
        needs_height=recipe.uses_height,
        field_count=len(recipe.fields),
        trees=trees,
    )


def _shapes(cloud: Subsample, levels: int) -> Pyramid:
    return Pyramid(cloud.with_values(cloud.voxels.values[:, :-1]), max(levels, _FIELD_LEVEL + 1))


def _features(points: Points, pyramid: Pyramid, levels: int, with_height: bool) -> Array:
    around = Surroundings(pyramid.around(points.coordinates))
    shapes = np.empty((shape_count(levels), len(points)), np.float32)
    around.shapes(levels, shapes)
    height = [height_feature(points.height)] if with_height and points.height is not None else []
    return np.vstack([shapes, *height, *points.fields.values(), around.means(_FIELD_LEVEL)])


def _by_block(work: Callable[[Points], Array], points: Points, order: Array, width: int) -> Array:
    """(N, width) from `work`, which gives (width, n) for each block of the rows in `order`."""
    out = np.zeros((len(points), width), np.float32)

    def fill(rows: Array) -> None:
        out[rows] = work(points.take(rows)).T

    map_threads(fill, in_blocks(order, _BLOCK))
    return out
