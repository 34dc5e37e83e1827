"""What a fitted method is, in names and plain words."""

from collections.abc import Sequence
from typing import Literal

from ucrg.core.arrays import Array
from ucrg.core.errors import listing
from ucrg.core.record import Record
from ucrg.fusion.auto.fuser import Auto
from ucrg.fusion.gate import Gate, GateSetting
from ucrg.fusion.methods import Fusion

BySourceAndClass = dict[str, dict[str, float]]

_PLAIN = {
    "equal": "Every source has the same weight.",
    "fixed": "Each source has the weight that the study gives it.",
    "select": "The source that was most reliable overall decides.",
    "select-per-class": "Each class's score comes from the source most reliable for it.",
    "classwise": "The weights are those under which the calibration labels are likeliest.",
    "knora": "At each point, the sources that were right on the most similar points vote.",
}
_HELD_OUT = {"plots": "whole plots", "blocks": "spatial blocks", "points": "runs of points"}


class HeldOut(Record):
    """mIoU in percent on calibration points that `auto`'s learners did not see."""

    split: str
    best_source: str
    source: float
    tuned: float
    smoothed: float
    auto: float


class Refinement(Record):
    pair: tuple[str, str]
    threshold: float | None
    """None where changing nothing scored best."""


class Explanation(Record):
    method: str
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    labelled_points: dict[str, int]
    reliability: BySourceAndClass
    """IoU on the calibration plots, in percent."""
    global_reliability: dict[str, float]
    weights: BySourceAndClass | None
    setting: GateSetting | None
    rule: dict[str, Literal["soft", "hard"]] | None
    source_temperatures: dict[str, float] | None
    refiner: Refinement | None
    held_out: HeldOut | None
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def explain(fusion: Fusion, sources: Sequence[str], classes: Sequence[str]) -> Explanation:
    def named(table: Array) -> BySourceAndClass:
        rows = zip(sources, table.tolist(), strict=True)
        return {source: dict(zip(classes, row, strict=True)) for source, row in rows}

    fuser, reliability = fusion.fuser, fusion.fuser.reliability
    gates = fuser.gates if isinstance(fuser, Auto) else [fuser] if isinstance(fuser, Gate) else []
    rule = {c: "hard" if all(g.hard[i] for g in gates) else "soft" for i, c in enumerate(classes)}
    labelled = dict(zip(classes, reliability.support.max(axis=0).tolist(), strict=True))
    held_out, refinement = None, None

    if isinstance(fuser, Auto):
        held_out = _held_out(fuser, sources)
        reasons = _auto_reasons(fuser, held_out)
    elif isinstance(fuser, Gate):
        how = "chosen on half of the calibration points" if fusion.method == "tuned" else "as set"
        reasons = [f"The gate with {fuser.setting}, {how}."]
    else:
        reasons = [_PLAIN.get(fusion.method, "")]
    if refiner := fusion.refiner:
        a, b = (classes[c] for c in refiner.pair)
        refinement = Refinement(pair=(a, b), threshold=refiner.threshold)
        reasons.append(
            f"The refiner swaps {a} and {b} where it is at least {refiner.threshold:.0%} sure."
            if refiner.threshold
            else f"The refiner found no gain on {a} and {b}, so it changes nothing."
        )
    if missing := [name for name, count in labelled.items() if not count]:
        reasons.append(
            f"No calibration point is {listing(missing)}, so overall reliability stands in there."
        )
    return Explanation(
        method=fusion.method,
        sources=tuple(sources),
        classes=tuple(classes),
        labelled_points=labelled,
        reliability=named(100 * reliability.by_class),
        global_reliability=dict(zip(sources, 100 * reliability.overall, strict=True)),
        weights=None if fuser.weights is None else named(fuser.weights),
        setting=gates[0].setting if gates else None,
        rule=rule if gates else None,
        source_temperatures=fusion.temperatures
        and dict(zip(sources, fusion.temperatures, strict=True)),
        refiner=refinement,
        held_out=held_out,
        reasons=tuple(reasons),
        warnings=[
            f"Source '{sources[s]}' is almost perfect on a calibration plot, so it was probably "
            "trained on it. If so, it is trusted too far and the estimate of accuracy is too "
            "high: calibrate on plots that it has not seen."
            for s in fusion.suspected
        ],
    )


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
