"""The fitted `auto`, and how it decides."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import NO_CLASS, Array, has_position, in_blocks
from ucrg.core.decision import Decision
from ucrg.core.groups import Groups, are_valid
from ucrg.core.kernels import map_threads
from ucrg.core.points import Points
from ucrg.core.record import Floats, expect_shape
from ucrg.core.rule import Decider
from ucrg.fusion.auto.cascade import Cascade
from ucrg.fusion.auto.probing import context_and_agreement
from ucrg.fusion.auto.reasons import reasons
from ucrg.fusion.auto.sharing import GROUP, SURE, alike_points, thinned_to
from ucrg.fusion.explanation import Account, HeldOut
from ucrg.fusion.fuser import Fuser
from ucrg.fusion.partial import ByDistinction, PlainFuser
from ucrg.geometry.features import NEIGHBOURHOODS
from ucrg.geometry.voxels import spatial_order
from ucrg.learn.agreement import RegionalAgreement
from ucrg.learn.ensemble import Ensemble
from ucrg.learn.familiarity import Familiarity
from ucrg.learn.features import SCORE_FLOOR, Context, Scales, own_scores, score_count

SMOOTHING = (0.3, 0.2, 0.2, 0.2, 0.1)
_BLOCK = 8000


class Auto(Fuser):
    """The sources are fused and smoothed. Each learner in turn takes the scores so far as a prior.

    Attributes:
        groups: Each source's own classes.
        base: What fuses the sources; None without any.
        scales: None if it was fitted without coordinates.
        smoothing: The weights of a point's own scores and of its neighbourhoods'.
        from_plots, from_answers: What was learnt from each kind of label, if there was any.
        sharpness: The power to which the scores are raised, so that confidence is near accuracy.
        familiar: What the calibration plots look like, and the clouds with answers.
        shares_decisions: Whether alike points may share one. Not if attributes tell them apart.
    """

    kind: Literal["auto"] = "auto"
    class_count: int = Field(ge=2, lt=NO_CLASS)
    groups: tuple[Groups, ...]
    base: Annotated[PlainFuser | ByDistinction, Field(discriminator="kind")] | None
    scales: Scales | None
    smoothing: Floats
    from_plots: Ensemble | None = None
    from_answers: Ensemble | None = None
    sharpness: float = Field(1.0, gt=0)
    familiar: tuple[Familiarity, ...] = ()
    held_out: HeldOut | None = None
    shares_decisions: bool = True

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        k, count = self.class_count, self.feature_count
        expect_shape("smoothing", self.smoothing, 1 + len(NEIGHBOURHOODS) * bool(self.scales))
        if (self.base.shape if self.base else (0, k)) != self.shape:
            raise ValueError("the base is for other sources or classes")
        if not all(are_valid(own, k) for own in self.groups):
            raise ValueError("expected groups of the classes for each source")
        if not all(learner.fits(count, k) for learner in self.learners):
            raise ValueError("a learner is for other features or classes")
        if not all(np.isin(own.rows, range(count)).all() for own in self.familiar):
            raise ValueError("familiarity is for other features")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.groups), self.class_count

    @property
    def learners(self) -> list[Ensemble]:
        return [*filter(None, (self.from_plots, self.from_answers))]

    @property
    def geometry(self) -> slice:
        """The rows of the features that are no scores, and that learners may read."""
        first = score_count(self.groups, self.class_count, self.scales)
        return slice(first, first + (self.scales.geometry_count if self.scales else 0))

    @property
    def feature_count(self) -> int:
        return self.geometry.stop + bool(self.scales)

    @property
    def reach(self) -> float:
        if self.scales is None:
            return 0.0
        agreement = self.needs_agreement * RegionalAgreement.reach(self.scales.voxel)
        return self.scales.reach + agreement + GROUP * self.scales.voxel

    @property
    def grain(self) -> float | None:
        return self.scales.grain if self.scales else None

    @property
    def needs_agreement(self) -> bool:
        return bool(self.from_plots and self.from_plots.needs_agreement)

    @property
    def voxel(self) -> float | None:
        return self.scales.voxel if self.scales else None

    @property
    def fields(self) -> tuple[str, ...]:
        return self.scales.fields if self.scales else ()

    def explain(self, sources: Sequence[str]) -> Account:
        account = self.base.explain(sources) if self.base else Account()
        learnt = [c for c in range(self.class_count) if any(own.seen[c] for own in self.learners)]
        return replace(account, held_out=self.held_out, learnt=learnt, reasons=[*reasons(self)])

    def decide(self, points: Points) -> Decision:
        return self.prepare([points])(points)

    def prepare(self, context: Iterable[Points]) -> Decider:
        if self.scales is None:
            return partial(self._decide, None, None)
        if self.needs_agreement:
            return partial(self._decide, *context_and_agreement(self, context))
        thinned, pieces = thinned_to(self.grain, context)
        fused = lru_cache(1)(self.fused)
        groups = alike_points(self.scales.voxel, fused)

        def grouped(piece: Points) -> tuple[Points, Array]:
            if self.learners and self.shares_decisions:
                groups.add(piece)
            return piece, fused(piece)

        around = Context(self.scales, self.class_count, map(grouped, pieces))
        fused.cache_clear()
        decide: Decider = partial(self._decide, around, None)
        decide = Cascade(decide, groups, SURE) if groups else decide
        return Cascade(decide, thinned, 0) if thinned else decide

    def context(self, pieces: Iterable[Points]) -> Context | None:
        if self.scales is None:
            return None
        scored = ((piece, self.fused(piece)) for piece in thinned_to(self.grain, pieces)[1])
        return Context(self.scales, self.class_count, scored)

    def fused(self, points: Points) -> Array:
        """(N, K) the sources' scores, before any smoothing. Without sources, all are equal."""
        if self.base:  # With no neighbours to break a tie, the base must.
            return (
                self.base.fused_scores(points) if self.scales else self.base.decide(points).scores
            )
        return np.full((len(points), self.class_count), 1 / self.class_count, np.float32)

    def features(self, points: Points, context: Context | None) -> Array:
        """(F, N) as `learn.features` lists them, for points that have a position."""
        return self._describe(points, self.fused(points), context, whole=True)

    def prior(self, features: Array) -> Array:
        """(K, N) the smoothed sources."""
        k, end = self.class_count, self.geometry.start
        means = np.exp(features[end - k * len(self.smoothing) : end]) - SCORE_FLOOR
        weighted = zip(
            self.smoothing.astype(np.float32), np.split(means, len(self.smoothing)), strict=True
        )
        return np.maximum(sum(weight * mean for weight, mean in weighted), 0)

    def before_answers(self, features: Array, agreement: Array | None = None) -> Array:
        """(K, N) what the sources and the plots suggest."""
        scores = self.prior(features)
        if self.from_plots:
            scores = self.from_plots.scores(features, scores, agreement)
        return self._sharpened(scores)

    def scores(
        self, features: Array, agreement: Array | None = None, xyz: Array | None = None
    ) -> Array:
        """(K, N) whose columns sum to 1. With `xyz`, an answer counts for more near itself."""
        scores = self.before_answers(features, agreement)
        if self.from_answers:
            scores = self.from_answers.scores(features, scores, xyz=xyz)
        if not self.base and self.learners:  # Nothing suggests a class that had no label.
            scores *= np.any([learner.seen for learner in self.learners], axis=0)[:, None]
        return scores / scores.sum(axis=0)

    def familiarity_with(self, features: Array) -> Familiarity:
        """From the `features` of a sample of the labelled clouds."""
        rows = np.arange(self.geometry.start)[-64:]
        if self.scales:
            k, first = self.class_count, self.geometry.start
            rows = np.r_[first - k : first, first + self.scales.broad_rows]
        return Familiarity.of(features, rows)

    def _sharpened(self, scores: Array) -> Array:
        raised = (np.maximum(scores, 0) + np.float32(1e-6)) ** np.float32(self.sharpness)
        return raised / raised.sum(axis=0)

    def _describe(
        self, points: Points, fused: Array, context: Context | None, whole: bool
    ) -> Array:
        k, end = self.class_count, self.geometry.start
        features = np.empty((self.feature_count if whole else end, len(points)), np.float32)
        means = features[end - k * len(self.smoothing) : end].reshape(-1, k, len(points))
        if self.base:
            own_scores(points, self.groups, fused, features)
        means[0] = fused.T
        if context:
            context.describe(points, means[1:], features[end:] if whole else None)
        features[:end] += SCORE_FLOOR
        np.log(features[:end], out=features[:end])
        return features

    def _decide(
        self, context: Context | None, regional: RegionalAgreement | None, points: Points
    ) -> Decision:
        n, whole = len(points), bool(self.learners or self.familiar)
        labels, unfamiliar = np.empty(n, np.uint8), np.zeros(n, bool)
        confidence, shares = np.empty(n, np.float32), np.empty((n, self.class_count), np.float32)

        def decide(rows: Array, in_context: bool = True) -> None:
            block = points.take(rows)
            fused = self.fused(block)
            has_vote = np.einsum("nk->n", fused) > 0
            if in_context:
                features = self._describe(block, fused, context, whole)
                scores = self.scores(
                    features, regional.around(block.coordinates) if regional else None, block.xyz
                )
                scores *= has_vote
                unfamiliar[rows] = np.all([f.is_unfamiliar(features) for f in self.familiar], 0)
            else:
                has_vote &= self.base is not None
                scores = self._sharpened(fused.T) * has_vote
            labels[rows] = np.where(has_vote, scores.argmax(axis=0), NO_CLASS)
            confidence[rows], shares[rows] = scores.max(axis=0), scores.T

        order = np.arange(n)
        if self.scales:
            xyz = points.coordinates
            order, placed = spatial_order(xyz, self.scales.voxel), has_position(xyz)
            if not placed.all():
                decide(np.flatnonzero(~placed), in_context=False)
                order = order[placed[order]]
        map_threads(decide, in_blocks(order, _BLOCK))
        return Decision(labels, confidence, shares, unfamiliar if self.familiar else None)
