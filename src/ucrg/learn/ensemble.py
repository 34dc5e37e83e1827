"""The learner: a mean of the scores so far, and of a few unlike models fitted to labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import Array
from ucrg.core.record import Record
from ucrg.learn.agreement import difference_and_change, trust
from ucrg.learn.examples import Examples
from ucrg.learn.kernel_regression import KernelRegression
from ucrg.learn.perceptron import Perceptron, softmax
from ucrg.learn.trees import Trees, train_trees

_RATE, _REPEATS = 0.25, 8


class Member(Record):
    """One model, which reads the features from the row `first` on.

    Attributes:
        offset: How much of the prior's logarithm is added to its logits.
        weight: Its share of the mean.
    """

    trees: Trees | None = None
    kernel: KernelRegression | None = None
    linear: Perceptron | None = None
    first: int = Field(0, ge=0)
    offset: float = 0.0
    weight: float = Field(ge=0, le=1)

    @model_validator(mode="after")
    def _is_one_model(self) -> Self:
        if len([*filter(None, (self.trees, self.kernel, self.linear))]) != 1:
            raise ValueError("expected one of trees, kernel and linear")
        return self

    @property
    def model(self) -> Trees | KernelRegression | Perceptron:
        model = self.trees or self.kernel or self.linear
        assert model is not None
        return model

    def scores(self, features: Array, prior: Array, seen: Array, xyz: Array | None = None) -> Array:
        features = features[self.first :][: self.model.shape[0]]
        own = self.kernel.logits(features, xyz) if self.kernel else self.model.logits(features)
        logits = offsets_of(prior, seen, self.offset)
        logits[-len(own) :] += own
        return softmax(logits)


class Ensemble(Record):
    """The prior has the weight that the `members` leave."""

    members: tuple[Member, ...] = Field(min_length=1)
    seen: tuple[bool, ...]
    """Which classes had labels. The others keep the prior's scores."""
    needs_agreement: bool = False
    """Whether the members count only where they agree."""

    def fits(self, feature_count: int, class_count: int) -> bool:
        outputs = (1, 2) if class_count == 2 else (class_count,)
        return len(self.seen) == class_count and all(
            m.first + m.model.shape[0] <= feature_count and m.model.shape[1] in outputs
            for m in self.members
        )

    def member_scores(self, features: Array, prior: Array, xyz: Array | None = None) -> list[Array]:
        return [member.scores(features, prior, np.array(self.seen), xyz) for member in self.members]

    def scores(
        self,
        features: Array,
        prior: Array,
        agreement: Array | None = None,
        xyz: Array | None = None,
    ) -> Array:
        """(K, N), from (F, N) `features`, the (K, N) `prior`, and any regional `agreement`."""
        seen, each = np.array(self.seen), self.member_scores(features, prior, xyz)
        scores = np.float32(1 - sum(member.weight for member in self.members)) * prior
        for member, own in zip(self.members, each, strict=True):
            scores += np.float32(member.weight) * own
        if self.needs_agreement:
            scores = prior + trust(difference_and_change(each, prior), agreement) * (scores - prior)
        if seen.all():
            return scores
        unseen = prior * ~seen[:, None]
        scores *= seen[:, None]
        scores *= (1 - unseen.sum(axis=0)) / np.maximum(scores.sum(axis=0), np.float32(1e-9))
        # Sharper rivals would bury a class that the models never met.
        return np.where(seen[prior.argmax(axis=0)], scores + unseen, prior)


def offsets_of(prior: Array, seen: Array, share: float) -> Array:
    """(K, N) what a model's logits add to. A class that is not `seen` is out of reach."""
    logits = np.float32(share) * np.log(prior + np.float32(0.01)) if share else 0 * prior
    return logits if seen.all() else logits - np.float32(30) * ~seen[:, None]


def boosted(
    examples: Examples,
    offsets: Array,
    rounds: int,
    leaves: int,
    seed: int,
    always: Sequence[int] = (),
) -> Trees:
    """With one tree in each round for two classes, and otherwise one for each class.

    With many classes there are fewer rounds, each with a longer step. A tree sees a random
    part of the features, but nearly always those in `always`.
    """
    offsets = np.diff(offsets, axis=0) if len(offsets) == 2 else offsets
    fewer = int(np.clip(4 * rounds // len(offsets), rounds * 0.4, rounds))
    rate = _RATE * np.sqrt(rounds / fewer)
    rows = np.r_[: len(examples.features), np.repeat(always, _REPEATS)].astype(int)
    own = replace(examples, features=examples.features[rows]) if always else examples
    trees = train_trees(
        own, len(offsets), rounds=fewer, leaves=leaves, rate=rate, offsets=offsets, seed=seed
    )
    splits = trees.splits.copy()
    splits[..., 0] = rows[splits[..., 0]]
    return trees.updated(inputs=len(examples.features), splits=splits)
