"""Gradient-boosted trees: grown by LightGBM, kept as arrays, and run many points at a time.

Each split rules out a set of leaves for the points that go right, and the first leaf still
standing is the point's own (the QuickScorer scheme). That needs no branch, so it vectorises.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import kernel, lowest_set_bit
from ucrg.core.record import PackedFloats, PackedIndices, Record, expect_shape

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
        if self.leaves.ndim != 2 or self.leaves.shape[1] > MAX_LEAVES or self.outputs < 1:
            raise ValueError(f"expected trees of up to {MAX_LEAVES} leaves")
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
    def _standing(self) -> Array:
        """(T, L - 1) a bit for each leaf that a point going right can still reach."""
        first, last = (1 << self.splits[..., 1:].astype(np.int64)).transpose(2, 0, 1)
        return np.ascontiguousarray(~(last - first)).astype(np.uint32)

    def logits(self, features: Array) -> Array:
        out = np.zeros((self.outputs, features.shape[1]), np.float32)
        features = for_kernel(features, np.float32)
        _run(features, self.splits, self.thresholds, self._standing, self.leaves, out)
        return out


def train_trees(
    features: Array,
    labels: Array,
    outputs: int,
    *,
    rounds: int,
    leaves: int,
    rate: float,
    weights: Array | None = None,
    offsets: Array | None = None,
    seed: int = 0,
) -> Trees:
    """Fit logits that, added to the (K, N) `offsets`, predict the (N,) `labels`."""
    import lightgbm

    settings = {
        "objective": "multiclass",
        "num_class": outputs,
        "num_leaves": leaves,
        "learning_rate": rate,
        "min_data_in_leaf": int(np.clip(len(labels) // 300, 10, 100)),
        "lambda_l2": 10,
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
    start = None if offsets is None else offsets.T
    data = lightgbm.Dataset(features.T, labels, weight=weights, init_score=start, params=settings)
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


@kernel
def _run(
    x: Array, splits: Array, thresholds: Array, standing: Array, leaves: Array, out: Array
) -> None:
    everything = np.uint32(0xFFFFFFFF)
    block, left = np.zeros((len(x), _BLOCK), np.float32), np.empty(_BLOCK, np.uint32)
    sums = np.empty((len(out), _BLOCK), np.float32)
    for first in range(0, x.shape[1], _BLOCK):
        n = min(_BLOCK, x.shape[1] - first)
        for f in range(len(x)):
            row = x[f, first : first + n]
            for i in range(n):
                block[f, i] = row[i]
        sums[:] = 0
        for t in range(len(leaves)):
            for i in range(_BLOCK):
                left[i] = everything
            for s in range(thresholds.shape[1]):
                f, threshold, kept = splits[t, s, 0], thresholds[t, s], standing[t, s]
                for i in range(_BLOCK):
                    left[i] &= kept if block[f, i] > threshold else everything
            c = t % len(out)
            for i in range(_BLOCK):
                sums[c, i] += leaves[t, lowest_set_bit(left[i])]
        for c in range(len(out)):
            for i in range(n):
                out[c, first + i] = sums[c, i]
