"""Gradient-boosted trees: grown by LightGBM, kept as arrays, and run many points at a time.

A tree is run from its leaves up: each split picks the value of its left or its right side. That
needs no branch, so it vectorises.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import inlined, non_allocating_kernel
from ucrg.core.record import PackedFloats, PackedIndices, Record, expect_shape
from ucrg.learn.examples import Examples

MAX_LEAVES = 32
_BLOCK = 256


class Trees(Record):
    """T trees of L leaves; tree t adds to the logit of class t modulo `outputs`.

    Attributes:
        splits: (T, L - 1, 3) each split's feature, and the range of leaves on its left.
        thresholds: (T, L - 1) a point goes right if its feature is above this.
        leaves: (T, L) values, from left to right.
    """

    inputs: int
    outputs: int
    splits: PackedIndices
    thresholds: PackedFloats
    leaves: PackedFloats

    @model_validator(mode="after")
    def _stays_in_bounds(self) -> Self:
        if self.leaves.ndim != 2 or not 2 <= self.leaves.shape[1] <= MAX_LEAVES or self.outputs < 1:
            raise ValueError(f"expected trees of 2 to {MAX_LEAVES} leaves")
        count, width = self.leaves.shape
        expect_shape("splits", self.splits, count, width - 1, 3)
        expect_shape("thresholds", self.thresholds, count, width - 1)
        if (self.splits >= (self.inputs, width, width)).any():
            raise ValueError("a split names a feature or a leaf that does not exist")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of features and of outputs."""
        return self.inputs, self.outputs

    @cached_property
    def _upwards(self) -> tuple[Array, Array]:
        """Each tree's splits, each after all those below it; and their thresholds.

        A split is its feature, its left side and its right. A side is an earlier split's position,
        or ~l for the leaf l.
        """
        steps, thresholds = np.zeros(self.splits.shape, np.int64), self.thresholds.copy()
        for tree, splits in enumerate(self.splits.tolist()):
            at = {leaf: ~leaf for leaf in range(MAX_LEAVES)}  # The subtree that begins at a leaf.
            order = sorted(range(len(splits)), key=lambda s: (-splits[s][1], splits[s][2]))
            for step, (feature, first, middle) in enumerate(splits[s] for s in order):
                steps[tree, step], at[first] = (feature, at[first], at[middle]), step
            thresholds[tree] = thresholds[tree, order]
        return steps, thresholds

    def logits(self, features: Array) -> Array:
        out = np.zeros((self.outputs, features.shape[1]), np.float32)
        features = for_kernel(features, np.float32)
        work = np.zeros((MAX_LEAVES + self.outputs + len(features), _BLOCK), np.float32)
        _run(features, *self._upwards, self.leaves, work, out)
        return out


def train_trees(
    examples: Examples,
    outputs: int,
    *,
    rounds: int,
    leaves: int,
    rate: float,
    offsets: Array | None = None,
    seed: int = 0,
) -> Trees:
    """Fit logits that, added to the (outputs, N) `offsets`, predict the labels.

    One output is the logit of class 1 against class 0.
    """
    import lightgbm

    features, labels, few = examples.features, examples.labels, len(examples.labels) < 1000
    settings = {
        "objective": "multiclass" if outputs > 1 else "binary",
        "num_class": outputs,
        "num_leaves": leaves,
        "learning_rate": rate,
        "min_data_in_leaf": 3 if few else int(np.clip(len(labels) // 300, 10, 100)),
        "min_data_in_bin": 1 if few else 3,
        "lambda_l2": 1 if few else 10,
        "feature_fraction": 0.4,
        "max_bin": 63,
        "bin_construct_sample_cnt": 8000,
        "boost_from_average": False,
        "feature_pre_filter": False,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,  # OpenMP's threads spin, and crawl when anything shares their cores.
        "verbose": -1,
    }
    start = None if offsets is None else offsets.T.squeeze()
    data = lightgbm.Dataset(
        features.T, labels, weight=examples.weights, init_score=start, params=settings
    )
    grown = lightgbm.train(settings, data, rounds).dump_model()["tree_info"]

    splits = np.zeros((len(grown), leaves - 1, 3), np.uint16)
    thresholds, values = np.zeros((len(grown), leaves - 1)), np.zeros((len(grown), leaves))

    def walk(node: Any, tree: int, first: int) -> int:
        """Store the subtree whose leaves are numbered from `first`; return the next number."""
        if "leaf_value" in node:
            values[tree, first] = node["leaf_value"]
            return first + 1
        middle = walk(node["left_child"], tree, first)
        splits[tree, middle - 1] = node["split_feature"], first, middle
        thresholds[tree, middle - 1] = np.clip(node["threshold"], -1e30, 1e30)
        return walk(node["right_child"], tree, middle)

    for tree, info in enumerate(grown):
        walk(info["tree_structure"], tree, 0)
    rounded = thresholds.astype(np.float32)  # Down, so that a float32 feature falls as it did.
    rounded = np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Trees(
        inputs=len(features), outputs=outputs, splits=splits, thresholds=rounded, leaves=values
    )


@inlined
def _pick(goes_right: bool, left: float, right: float) -> float:
    return right if goes_right else left


@non_allocating_kernel
def _run(
    x: Array, splits: Array, thresholds: Array, leaves: Array, work: Array, out: Array
) -> None:
    """`values[s]` is that of the subtree under the split s."""
    values, sums, block = work[:MAX_LEAVES], work[MAX_LEAVES:], work[MAX_LEAVES + len(out) :]
    for first in range(0, x.shape[1], _BLOCK):
        n = min(_BLOCK, x.shape[1] - first)
        for f in range(len(x)):
            row = x[f, first : first + n]
            for i in range(n):
                block[f, i] = row[i]
        for c in range(len(out)):
            for i in range(_BLOCK):
                sums[c, i] = 0
        for t in range(len(leaves)):
            for s in range(thresholds.shape[1]):
                a, b, threshold = splits[t, s, 1], splits[t, s, 2], thresholds[t, s]
                feature, own = block[splits[t, s, 0]], values[s]
                left, right = values[max(a, 0)], values[max(b, 0)]
                low, high = leaves[t, max(~a, 0)], leaves[t, max(~b, 0)]
                if a >= 0 and b >= 0:
                    for i in range(_BLOCK):
                        own[i] = _pick(feature[i] > threshold, left[i], right[i])
                elif a >= 0:
                    for i in range(_BLOCK):
                        own[i] = _pick(feature[i] > threshold, left[i], high)
                elif b >= 0:
                    for i in range(_BLOCK):
                        own[i] = _pick(feature[i] > threshold, low, right[i])
                else:
                    for i in range(_BLOCK):
                        own[i] = _pick(feature[i] > threshold, low, high)
            total, root = sums[t % len(out)], values[thresholds.shape[1] - 1]
            for i in range(_BLOCK):
                total[i] += root[i]
        for c in range(len(out)):
            for i in range(n):
                out[c, first + i] = sums[c, i]
