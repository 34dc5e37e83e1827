"""Fusing sources that know only some of the classes, each for what it can tell apart.

Each partial source makes one distinction, such as ground or not. A method is fitted for each
distinction, on all the sources that make it. From the finest distinction to the coarsest, the
fused answer then sets how probability is shared between its groups, and leaves the shares within
each group, and all other classes, as they were.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.decision import Decision
from ucrg.core.groups import Groups, are_valid, group_numbers
from ucrg.core.kernels import kernel, map_spans
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.fusion.baselines import Selection, WeightTable
from ucrg.fusion.explanation import Account
from ucrg.fusion.fuser import Fuser
from ucrg.fusion.gate import Gate
from ucrg.fusion.knora import Knora
from ucrg.fusion.reliability import Reliability

PlainFuser = Gate | WeightTable | Selection | Knora
_FLOOR = np.float32(1e-5)  # A group that is ruled out keeps the shares within it.


class Distinction(Record):
    """`fuser` tells the `groups` apart, from the `sources` at these positions."""

    groups: Groups
    sources: tuple[int, ...]
    fuser: Annotated[PlainFuser, Field(discriminator="kind")]


class ByDistinction(Fuser):
    kind: Literal["partial"] = "partial"
    groups: tuple[Groups, ...]
    """Each source's own classes."""
    reliability: Reliability
    """Of each source on those, in the column of each group's first class."""
    distinctions: tuple[Distinction, ...]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        m, k = self.shape
        if len(self.groups) != m or not all(are_valid(own, k) for own in self.groups):
            raise ValueError("expected groups of the classes for each source")
        found = [(d.groups, d.sources, d.fuser.shape) for d in self.distinctions]
        if found != [(g, s, (len(s), len(g))) for g, s in _distinctions(self.groups)]:
            raise ValueError("the distinctions are not those that the sources make")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reliability.by_class.shape

    def explain(self, sources: Sequence[str]) -> Account:
        """A source's weights are those that it has in its own distinction."""
        accounts = [d.fuser.explain([sources[s] for s in d.sources]) for d in self.distinctions]
        weights = np.zeros(self.shape)
        for distinction, account in zip(self.distinctions, accounts, strict=True):
            if account.weights is None:
                return Account(self.reliability)
            for source, row in zip(distinction.sources, account.weights, strict=True):
                if self.groups[source] == distinction.groups:
                    weights[source, [group[0] for group in distinction.groups]] = row
        return Account(self.reliability, weights, accounts[0].setting)

    def decide(self, points: Points) -> Decision:
        def answer(fuser: PlainFuser, own: Points) -> tuple[Array, Array]:
            decision = fuser.decide(own)
            return decision.labels, decision.scores

        return Decision.of_scores(self._combined(points, answer))

    def fused_scores(self, points: Points) -> Array:
        def answer(fuser: PlainFuser, own: Points) -> tuple[Array, Array]:
            scores = fuser.fused_scores(own)
            return Points(("fused",), (scores,)).votes[0], scores

        return self._combined(points, answer)

    def _combined(
        self, points: Points, answer: Callable[[PlainFuser, Points], tuple[Array, Array]]
    ) -> Array:
        """(N, K) from each distinction's `answer`: its labels and scores."""
        n, k = len(points), self.shape[1]
        scores, answered = np.full((n, k), 1 / k, np.float32), np.zeros(n, bool)
        for own in self.distinctions:
            labels, shares = answer(own.fuser, _on(points, own.groups, own.sources))
            _in_spans(_impose, group_numbers(own.groups), labels, shares, scores)
            answered |= labels != NO_CLASS
        scores[np.flatnonzero(~answered)] = 0
        return scores


def fit_by_distinction(
    calibration: LabelledPoints, fit: Callable[[LabelledPoints], PlainFuser]
) -> PlainFuser | ByDistinction:
    """What `fit` gives if no source is partial, and otherwise that for each distinction."""
    if not calibration.partial:
        return fit(calibration)
    distinctions = [
        Distinction(groups=groups, sources=sources, fuser=fit(data))
        for groups, sources, data in by_distinction(calibration)
    ]
    reliability = Reliability.measure(calibration)
    return ByDistinction(
        groups=calibration.groups, reliability=reliability, distinctions=distinctions
    )


def by_distinction(
    calibration: LabelledPoints,
) -> Iterator[tuple[Groups, tuple[int, ...], LabelledPoints]]:
    """Each distinction, the sources that make it, and the labels with its groups as classes."""
    for groups, sources in _distinctions(calibration.groups):
        points, labels = _on(calibration.points, groups, sources), calibration.labels
        data = LabelledPoints.of_plot(points, group_numbers(groups)[labels])
        yield groups, sources, replace(data, plots=calibration.plots)


def _distinctions(of_sources: Sequence[Groups]) -> list[tuple[Groups, tuple[int, ...]]]:
    """The finest first, each with the sources that make it."""
    ordered = sorted({*of_sources}, key=lambda own: (max(map(len, own)), -len(own), own))
    return [
        (groups, tuple(s for s, own in enumerate(of_sources) if _tells_apart(own, groups)))
        for groups in ordered
    ]


def _tells_apart(own: Groups, groups: Groups) -> bool:
    """Whether each of `groups` is made up of whole groups of a source's `own`."""
    return all(
        {*group} == {c for part in own if {*part} & {*group} for c in part} for group in groups
    )


def _on(points: Points, groups: Groups, sources: Sequence[int]) -> Points:
    """These sources, with a column for each group."""
    if len(groups) == points.class_count:
        scores = [points.scores[s] for s in sources]
    else:
        scores = [np.zeros((len(points), len(groups)), np.float32) for _ in sources]
        for source, out in zip(sources, scores, strict=True):
            _in_spans(_add_up, group_numbers(groups), points.scores[source], out)
    return Points(tuple(points.sources[s] for s in sources), tuple(scores))


def _in_spans(work: Callable[..., None], group_of: Array, *arrays: Array) -> None:
    map_spans(lambda a, b: work(group_of, *(array[a:b] for array in arrays)), len(arrays[0]))


@kernel
def _add_up(group_of: Array, scores: Array, out: Array) -> None:
    for c in range(scores.shape[1]):
        if group_of[c] != NO_CLASS:
            for i in range(len(scores)):
                out[i, group_of[c]] += scores[i, c]


@kernel
def _impose(group_of: Array, labels: Array, answer: Array, scores: Array) -> None:
    """Share out the probability that `scores` give to all the groups as the `answer` does."""
    held = np.empty(answer.shape[1], np.float32)
    for i in range(len(scores)):
        if labels[i] == NO_CLASS:
            continue
        total = np.float32(0)
        for g in range(len(held)):
            held[g] = 0
        for c in range(scores.shape[1]):
            if group_of[c] != NO_CLASS:
                held[group_of[c]] += scores[i, c]
                total += scores[i, c]
        total /= 1 + (len(held) + 1) * _FLOOR
        for c in range(scores.shape[1]):
            own = group_of[c]
            if own != NO_CLASS:  # The chosen group keeps the lead in a tie.
                share = answer[i, own] + _FLOOR * np.float32(1 + (own == labels[i]))
                scores[i, c] = total * share * (scores[i, c] / max(held[own], np.float32(1e-37)))
