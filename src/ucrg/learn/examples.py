"""Training examples: labelled points, drawn from the plots and from altered copies of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.kernels import map_threads
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points

Describer = Callable[[Points, Array], Array]
"""Gives the (F, n) features at some rows of a cloud."""


@dataclass(frozen=True)
class Copy:
    """The plots as another scan might show them. Heights above ground stay as they are.

    Attributes:
        examples: About how many to draw from it.
        density: The share of the points that it keeps.
        scale: By how much everything is enlarged.
        slope: What is added to the ground's, in a random direction.
        fields: Whether it has intensity, returns and colour.
    """

    examples: int
    density: float = 1.0
    scale: float = 1.0
    slope: float = 0.0
    fields: bool = True

    def of(self, points: Points, angle: float) -> Points:
        if not self.fields:
            blank = np.zeros(len(points), np.float32)
            points = replace(points, fields=dict.fromkeys(points.fields, blank))
        if points.xyz is None or (self.scale, self.slope) == (1, 0):
            return points
        x, y, z = (points.xyz - points.xyz[:1]).T
        xy = (x + 1j * y) * np.exp(1j * angle)
        moved = np.column_stack([xy.real, xy.imag, z + self.slope * xy.real])
        return replace(points, xyz=self.scale * moved)


@dataclass(frozen=True, eq=False)
class Examples:
    """(F, N) `features`, with (N,) `labels` and `weights`."""

    features: Array
    labels: Array
    weights: Array

    def take(self, rows: Array) -> "Examples":
        return Examples(self.features.take(rows, axis=1), self.labels[rows], self.weights[rows])


def draw_examples(
    plots: Sequence[LabelledPoints],
    copies: Sequence[Copy],
    describe: Describer,
    rng: np.random.Generator,
) -> tuple[Examples, Array]:
    """The examples, and the number of each one's plot.

    A class weighs by the root of its size, which is between accuracy and mean IoU.
    """
    everyone = np.concatenate([plot.labels for plot in plots])
    starts = np.cumsum([0, *(len(plot.labels) for plot in plots)])
    jobs, rows = [], []
    for copy in copies:
        kept = rng.random(len(everyone)) < copy.density
        rows.append(drawn := draw(np.where(kept, everyone, NO_CLASS), copy.examples, rng))
        for plot, start, stop in zip(plots, starts, starts[1:], strict=False):
            if len(own := drawn[(drawn >= start) & (drawn < stop)] - start):
                angle = rng.uniform(0, 2 * np.pi) if copy.slope else 0.0
                jobs.append(partial(_described, describe, copy, plot, kept[start:stop], own, angle))
    features = map_threads(lambda job: job(), jobs, limit=2)
    labels = everyone[np.concatenate(rows)]
    sizes, counts = (np.bincount(own, minlength=NO_CLASS + 1) for own in (everyone, labels))
    weights = np.sqrt(sizes[labels]) / counts[labels]
    plot_numbers = np.searchsorted(starts, np.concatenate(rows), side="right") - 1
    return Examples(np.hstack(features), labels, weights / weights.mean()), plot_numbers


def _described(
    describe: Describer, copy: Copy, plot: LabelledPoints, kept: Array, rows: Array, angle: float
) -> Array:
    staying = np.flatnonzero(kept)
    points = plot.points if kept.all() else plot.points.take(staying)
    return describe(copy.of(points, angle), np.searchsorted(staying, rows))


def draw(labels: Array, limit: int, rng: np.random.Generator) -> Array:
    """About `limit` labelled rows, with rare classes favoured."""
    sizes = np.bincount(labels, minlength=NO_CLASS + 1).astype(float)
    sizes[NO_CLASS] = 0
    quota = np.sqrt(sizes) * limit / max(np.sqrt(sizes).sum(), 1)
    chance = (
        np.minimum(quota / np.maximum(sizes, 1), 1) if sizes.sum() > limit else 1.0 * (sizes > 0)
    )
    return np.flatnonzero(rng.random(len(labels)) < chance[labels])
