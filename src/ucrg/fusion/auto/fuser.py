"""The fitted `auto`, and how it decides."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import NO_CLASS, Array, has_position, in_blocks
from ucrg.core.decision import Decision
from ucrg.core.kernels import map_threads
from ucrg.core.points import Points
from ucrg.core.record import Floats, Record, expect_shape
from ucrg.core.rule import Decider
from ucrg.fusion.auto.context import LEVELS, Context, Scales, describe, feature_count
from ucrg.fusion.auto.correction import (
    Corrected,
    Correction,
    RegionalUncertainty,
    blended,
    is_unfamiliar,
    with_crowding,
)
from ucrg.fusion.explanation import Account, HeldOut
from ucrg.fusion.fuser import Fuser
from ucrg.fusion.gate import Gate
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting
from ucrg.geometry.cells import cell_keys
from ucrg.geometry.features import NEIGHBOURHOODS
from ucrg.geometry.pyramid import Pyramid
from ucrg.geometry.voxels import VoxelMeans, VoxelSums, spatial_order

_BLOCK, _BATCH = 8000, 1 << 20
_HELD_OUT = {"plots": "whole plots", "blocks": "spatial blocks", "points": "runs of points"}
_PROBED = 8  # Uncertainty is measured in one voxel of this many.


class Evidence(Record):
    """mIoU from 0 to 1 of each stage, on calibration points that the learners did not see."""

    held_out: Literal["plots", "blocks", "points"]
    points: int
    best_source: int
    source: float
    tuned: float
    smoothed: float
    corrected: float


class Auto(Fuser):
    """scores = base + share × trust × (corrected − base), where base is the smoothed gate."""

    reliability: Reliability
    kind: Literal["auto"] = "auto"
    settings: tuple[GateSetting, ...] = Field(min_length=1)
    """The gates whose scores are averaged."""
    scales: Scales | None = None
    """None if it was fitted without coordinates."""
    smoothing: Floats = np.ones(1)
    """The weights of a point's own scores and of its neighbourhoods'."""
    correction: Correction | None = None
    share: float = Field(0.0, ge=0, le=1)
    usual_noise: float = 0.0
    sharpness: float = Field(1.0, gt=0)
    """The power of the scores at which confidence matched held-out accuracy."""
    evidence: Evidence | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        m, k = self.reliability.by_class.shape
        expect_shape("smoothing", self.smoothing, 1 + len(NEIGHBOURHOODS) * bool(self.scales))
        if self.correction and self.correction.trees.shape != (feature_count(m, k, self.scales), k):
            raise ValueError("the correction is for other sources or classes")
        return self

    @cached_property
    def gates(self) -> list[Gate]:
        return [Gate(reliability=self.reliability, setting=setting) for setting in self.settings]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reliability.by_class.shape

    def explain(self, sources: Sequence[str]) -> Account:
        weights = np.mean([gate.weights for gate in self.gates], axis=0)
        hard, held_out = (
            np.all([gate.hard for gate in self.gates], axis=0),
            _held_out(self, sources),
        )
        reasons = _auto_reasons(self, held_out)
        return Account(self.reliability, weights, self.settings[0], hard, held_out, reasons)

    @property
    def reach(self) -> float:
        if self.scales is None:
            return 0.0
        voxel = self.scales.voxel
        return (
            Pyramid.reach(voxel, LEVELS)
            + bool(self.correction) * RegionalUncertainty.reach(voxel)
            + voxel
        )

    @property
    def voxel(self) -> float | None:
        return self.scales.voxel if self.scales else None

    def gated(self, points: Points) -> Array:
        """(N, K) the gates' mean scores."""
        first, *others = (gate.decide(points).scores for gate in self.gates)
        return sum(others, first) / np.float32(len(self.gates))

    def decide(self, points: Points) -> Decision:
        return self.prepare([points])(points)

    def prepare(self, batches: Iterable[Points]) -> Decider:
        if self.scales is None:
            return partial(self._decide, None, None)
        everywhere, probed = self._sites(batches, self.scales.voxel)
        pyramid = Pyramid(everywhere, LEVELS)
        if self.correction is None:
            return partial(self._decide, pyramid, None)
        by_region = self._uncertainty_by_region(probed, pyramid, self.scales, self.correction)
        return partial(self._decide, pyramid, by_region)

    def _sites(self, batches: Iterable[Points], voxel: float) -> tuple[VoxelMeans, VoxelMeans]:
        """The gate's scores in every voxel; and in those probed, the sources' and the height."""
        m, k = self.reliability.by_class.shape
        everywhere, probed = VoxelSums(voxel, k), VoxelSums(voxel, m * k + 1)
        for points in (batch.located() for whole in batches for batch in whole.batches(_BATCH)):
            xyz, height = points.coordinates, points.height
            assert height is not None
            everywhere.add(xyz, self.gated(points))
            if self.correction:
                rows = np.flatnonzero(_is_probed(cell_keys(xyz, voxel)))
                q = points.take(rows).probabilities().reshape(len(rows), m * k)
                heights = np.nan_to_num(height[rows], posinf=0, neginf=0)
                probed.add(xyz[rows], np.column_stack([q, heights]))
        return everywhere.means(), probed.means()

    def _uncertainty_by_region(
        self, probed: VoxelMeans, pyramid: Pyramid, scales: Scales, correction: Correction
    ) -> RegionalUncertainty:
        def uncertainty(block: Points) -> Array:
            context = describe(block, self.gated(block), scales, pyramid)
            base = context.smoothed(self.smoothing)
            return correction.corrected(context.features, base, distance=True).uncertainty

        m = len(self.reliability.by_class)
        scores = tuple(np.hsplit(probed.values[:, :-1], m))
        probes = Points(tuple(map(str, range(m))), scores, probed.xyz, probed.values[:, -1])
        by_region = np.concatenate(
            [np.empty((0, 3)), *map_threads(uncertainty, probes.batches(_BLOCK))]
        )
        by_region = with_crowding(by_region, probed.counts / scales.crowded)
        return RegionalUncertainty(probed.xyz, by_region, scales.voxel)

    def _blended(
        self, context: Context, xyz: Array | None, by_region: RegionalUncertainty | None
    ) -> tuple[Array, Array]:
        """(K, N) scores before sharpening, and (N,) whether each point is unfamiliar."""
        base = context.smoothed(self.smoothing)
        if self.correction is None:
            return base, np.zeros(base.shape[1], bool)
        corrected = self.correction.corrected(context.features, base, distance=by_region is None)
        uncertainty, regional = corrected.uncertainty, by_region is not None
        if by_region is not None and xyz is not None:
            uncertainty = by_region.around(xyz, uncertainty)
        scores = blended(
            context.means[0], base, Corrected(corrected.scores, uncertainty), self.share, regional
        )
        return scores, is_unfamiliar(uncertainty, regional, self.usual_noise)

    def _decide(
        self, pyramid: Pyramid | None, by_region: RegionalUncertainty | None, points: Points
    ) -> Decision:
        n, k = len(points), points.class_count
        labels, unfamiliar = np.empty(n, np.uint8), np.zeros(n, bool)
        confidence, shares = np.empty(n, np.float32), np.empty((n, k), np.float32)

        def decide(rows: Array, in_context: bool) -> None:
            block = points.take(rows)
            gated = self.gated(block)
            scores, has_vote = gated.T, np.einsum("nk->n", gated) > 0
            if in_context:
                context = describe(block, gated, self.scales, pyramid)
                scores, unfamiliar[rows] = self._blended(context, block.xyz, by_region)
            sharp = sharpened(scores, self.sharpness) * has_vote
            labels[rows] = np.where(has_vote, scores.argmax(axis=0), NO_CLASS)
            confidence[rows], shares[rows] = sharp.max(axis=0), sharp.T

        order = np.arange(n)
        if self.scales and points.xyz is not None:
            order, placed = spatial_order(points.xyz, self.scales.voxel), has_position(points.xyz)
            if not placed.all():
                decide(np.flatnonzero(~placed), in_context=False)
                order = order[placed[order]]
        map_threads(partial(decide, in_context=True), in_blocks(order, _BLOCK))
        return Decision(labels, confidence, shares, unfamiliar)


def sharpened(scores: Array, power: float) -> Array:
    """(K, N) `scores` raised to `power`, and scaled to sum to 1."""
    raised = (np.maximum(scores, 0) + np.float32(1e-6)) ** np.float32(power)
    return raised / raised.sum(axis=0)


def _is_probed(keys: Array) -> Array:
    """A fixed scatter of voxels, the same however a cloud is cut into chunks or tiles."""
    mixed = keys[:, 0] * 73_856_093 + keys[:, 1] * 19_349_663 + keys[:, 2] * 83_492_791
    return (mixed * 0x2545F4914F6CDD1D >> 40) & (_PROBED - 1) == 0


def _held_out(auto: Auto, sources: Sequence[str]) -> HeldOut | None:
    if (evidence := auto.evidence) is None:
        return None
    return HeldOut(
        split=_HELD_OUT[evidence.held_out],
        best_source=sources[evidence.best_source % len(sources)],
        source=100 * evidence.source,
        tuned=100 * evidence.tuned,
        smoothed=100 * evidence.smoothed,
        auto=100 * evidence.corrected,
    )


def _auto_reasons(auto: Auto, held_out: HeldOut | None) -> list[str]:
    soft = ", averaged with a soft one," if len(auto.settings) > 1 else ""
    reasons = [f"The tuned gate ({auto.settings[0]}){soft} weighs the sources."]
    if auto.scales:
        reasons.append(
            f"{1 - auto.smoothing[0]:.0%} of a point's score comes from its neighbours, summed in "
            f"voxels of {auto.scales.voxel:g} m and up."
        )
    if held_out is None:
        return [*reasons, "There are too few labels to learn a correction, or to hold any out."]
    gain = f"{held_out.smoothed:.1f} to {held_out.auto:.1f}"
    inputs = "scores, height and shape" if auto.scales else "the scores alone (no coordinates)"
    reasons.append(
        f"A correction learnt from {inputs} gets up to {auto.share:.0%} of the say, since it "
        f"raised held-out mIoU from {gain}."
        if auto.correction
        else f"A correction learnt from {inputs} did not help on held-out points, so it is off."
    )
    reasons.append(
        f"Held out by {held_out.split}: {held_out.auto:.1f} mIoU, against {held_out.source:.1f} "
        f"for the best source ({held_out.best_source}) and {held_out.tuned:.1f} for the tuned gate."
    )
    return reasons
