"""Fitting `auto` to answers: labels at single points of the clouds that are to be labelled.

They need not travel to other clouds as a plot's must, so the models follow them closely. What the
sources and any plots suggest is their starting point.
"""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.fusion.auto.fuser import SMOOTHING, Auto
from ucrg.learn.ensemble import Ensemble, Member, boosted, offsets_of
from ucrg.learn.examples import Examples
from ucrg.learn.kernel_regression import train_kernel

_KERNEL_WEIGHT, _ROUNDS, _LEAVES = 0.6, 20, 8
_RADIUS = 32  # Voxels.
_SCORES, _HEIGHT, _SHAPE = 0.35, 0.05, 0.3  # How much each counts in the kernel's distance.
_WORTH_OF_PLOTS = 50  # Answers. Fewer cannot overrule the plots, though they lie where those fail.


def with_answers(auto: Auto, answers: Examples, xyz: Array, reference: Array) -> Auto:
    """`auto` with what the `answers` teach, in place of any earlier ones.

    Args:
        xyz: (n, 3) where they lie.
        reference: The (F, n) features of a random sample of the clouds.
    """
    seen = np.bincount(answers.labels, minlength=auto.class_count) > 0
    if np.count_nonzero(seen) < 2:
        return auto.updated(from_answers=None)
    if auto.scales and not auto.from_plots:
        auto = auto.updated(smoothing=SMOOTHING)
    rows = slice(auto.geometry.stop)
    offset = 1.0 if auto.from_plots else 0.5
    offsets = offsets_of(auto.before_answers(answers.features), seen, offset)
    own = Examples(answers.features[rows], answers.labels, answers.weights)
    kernel = train_kernel(
        own,
        xyz,
        _RADIUS * (auto.voxel or 1),
        offsets,
        _importance(auto),
        reference[rows].std(axis=1),
    )
    height = [auto.geometry.start] * bool(auto.scales)
    trees = boosted(own, offsets, _ROUNDS, _LEAVES, seed=0, always=height)
    count = answers.weights.sum()
    total = count / (count + _WORTH_OF_PLOTS) if auto.from_plots else 1.0
    members = (
        Member(kernel=kernel, offset=offset, weight=total * _KERNEL_WEIGHT),
        Member(trees=trees, offset=offset, weight=total * (1 - _KERNEL_WEIGHT)),
    )
    learner = Ensemble(members=members, seen=seen.tolist())
    return auto.updated(from_answers=learner, held_out=None)


def _importance(auto: Auto) -> Array:
    """(F,) in the distance between points. It is shared out by kind, however many a kind has."""
    first, stop = auto.geometry.start, auto.geometry.stop
    importance = np.full(stop, _SHAPE / max(stop - first - 1, 1))
    importance[:first], importance[first : first + 1] = bool(auto.base) * _SCORES / first, _HEIGHT
    return importance * (_SCORES + _HEIGHT + _SHAPE) / importance.sum()
