"""Fitting any method, with the optional steps before and after it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError, listing, require_choice
from ucrg.core.groups import Groups
from ucrg.core.labelled import LabelledPoints
from ucrg.core.names import class_index
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.core.rule import Decider
from ucrg.fusion.explaining import explain
from ucrg.fusion.explanation import Explanation
from ucrg.fusion.leakage import suspected_sources
from ucrg.fusion.methods import METHOD_TABLE, AnyFuser
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.refiner import Pair, Refiner, fit_refiner, most_confused
from ucrg.fusion.temperature import fit_temperatures, tempered
from ucrg.geometry.heights import with_height


class Fusion(Record):
    """A fitted method: temper the sources if asked, fuse them, and refine if asked."""

    method: str
    temperatures: tuple[Annotated[float, Field(gt=0)], ...] | None = None
    fuser: Annotated[AnyFuser, Field(discriminator="kind")]
    refiner: Refiner | None = None
    suspected: tuple[int, ...] = ()
    """The positions of sources that look as if they were trained on the calibration plots."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        sources, classes = self.fuser.shape
        require_choice("method", self.method, METHOD_TABLE)
        if self.temperatures is not None and len(self.temperatures) != sources:
            raise ValueError("expected a temperature for each source")
        if not {*self.suspected} <= {*range(sources)}:
            raise ValueError("a suspected source does not exist")
        if self.refiner and not self.refiner.fits(sources, classes):
            raise ValueError("the refiner is for other sources or classes")
        return self

    @property
    def reach(self) -> float:
        return self.fuser.reach

    @property
    def voxel(self) -> float | None:
        return self.fuser.voxel

    @property
    def grain(self) -> float | None:
        return None if self.refiner or self.temperatures else self.fuser.grain

    @property
    def fields(self) -> tuple[str, ...]:
        return self.fuser.fields

    @property
    def needs_height(self) -> bool:
        return bool(self.fuser.reach or (self.refiner and self.refiner.network))

    def decide(self, points: Points) -> Decision:
        """For a whole cloud."""
        points = with_height(points) if self.needs_height else points
        return self.prepare([points])(points)

    def label(self, points: Points) -> Array:
        """The labels alone, for a whole cloud."""
        if self.needs_height:
            return self.decide(points).labels
        return self.fuser.label(self.tempered(points))

    def prepare(self, context: Iterable[Points]) -> Decider:
        """As `LocalRule.prepare`. The points must have heights, if this `needs_height`."""
        fuse = self.fuser.prepare(map(self.tempered, context))

        def decide(points: Points) -> Decision:
            points = self.tempered(points)
            return self.refiner.refine(points, fuse(points)) if self.refiner else fuse(points)

        return decide

    def explain(
        self, sources: Sequence[str], classes: Sequence[str], partial: Mapping[str, Groups]
    ) -> Explanation:
        return explain(self, sources, classes, partial)

    def tempered(self, points: Points) -> Points:
        return tempered(points, self.temperatures) if self.temperatures else points


def fit_fusion(
    calibration: LabelledPoints, classes: Sequence[str], options: FusionOptions
) -> Fusion:
    """Fit the method that `options` ask for. Nothing but `calibration` informs it."""
    check_options(options, calibration.points.sources, classes)
    if (needy := options.needing_labels) and (calibration.labels == NO_CLASS).all():
        raise UcrgError(f"there is no labelled point, and {needy} needs some.")
    if not calibration.points.sources and len({*np.unique(calibration.labels)} - {NO_CLASS}) == 1:
        raise UcrgError(
            "there is no source, and the labels are all of one class. Label points of the other "
            "classes too."
        )
    temperatures = None
    if options.temperature_scaling:
        temperatures = fit_temperatures(calibration.split(options.seed)[0])
        calibration = replace(calibration, points=tempered(calibration.points, temperatures))
    fuser = options.chosen.fit(calibration, options)
    refiner = None
    if options.refines:
        base = _decide_by_plot(fuser.decide, calibration)
        pair = _named_pair(options, classes) or most_confused(calibration.confusion(base.labels))
        refiner = fit_refiner(calibration, base, pair, options.seed, options.refiner_seed)
    return Fusion(
        method=options.method_name,
        temperatures=temperatures,
        fuser=fuser,
        refiner=refiner,
        suspected=suspected_sources(calibration),
    )


def check_options(options: FusionOptions, sources: Sequence[str], classes: Sequence[str]) -> None:
    """Refuse options that do not suit the method or the pool, before any point is read."""
    method = options.method_name
    needing_sources = {
        f"the method '{method}'": options.chosen.needs_sources,
        "the refiner": options.refines,
        "temperature scaling": options.temperature_scaling,
    }
    if not sources and (needy := [name for name, needs in needing_sources.items() if needs]):
        raise UcrgError(f"there is no source, and {needy[0]} needs one. Use the method auto alone.")
    if options.pinned and not options.chosen.takes_gate_parameters:
        raise UcrgError(
            f"{listing(options.pinned)} is a parameter of the gate, which the method '{method}' "
            "does not take. Use the method shared or tuned."
        )
    if options.chosen.needs_weights and (
        {*options.weights} != {*sources} or not any(options.weights.values())
    ):
        raise UcrgError(
            f"the method '{method}' needs a weight, not all zero, for each of {listing(sources)}; "
            f"found weights for {listing(options.weights)}. Give each source a weight = 0.5."
        )
    _named_pair(options, classes)


def _decide_by_plot(decide: Decider, calibration: LabelledPoints) -> Decision:
    """A decision for every calibration point. Plots may share coordinates, so each goes alone."""
    if calibration.plot_count == 1:
        return decide(calibration.points)
    count, k = len(calibration.points), calibration.class_count
    out = Decision(np.empty(count, "u1"), np.empty(count, "f4"), np.empty((count, k), "f4"))
    for rows in calibration.rows_by_plot():
        own = decide(calibration.points.take(rows))
        out.labels[rows] = own.labels
        out.confidence[rows] = own.confidence
        out.scores[rows] = own.scores
    return out


def _named_pair(options: FusionOptions, classes: Sequence[str]) -> Pair | None:
    if options.pair is None:
        return None
    if options.pair == "random":
        pairs = list(combinations(range(len(classes)), 2))
        return pairs[np.random.default_rng(options.refiner_seed).integers(len(pairs))]
    indices = {
        int(name) if name in range(len(classes)) else class_index("pair", str(name), classes)
        for name in options.pair
    }
    if len(indices) < 2:
        raise UcrgError(f"pair: expected two different classes, found {listing(options.pair)}.")
    return min(indices), max(indices)
