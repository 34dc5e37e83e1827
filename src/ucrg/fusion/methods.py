"""The table of methods: how each is fitted, and what it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ucrg.core.labelled import LabelledPoints
from ucrg.fusion.auto.fitting import fit_auto
from ucrg.fusion.auto.fuser import Auto
from ucrg.fusion.auto.sampling import max_calibration_points
from ucrg.fusion.baselines import Selection, WeightTable, fit_classwise
from ucrg.fusion.gate import Gate
from ucrg.fusion.knora import Knora
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.tuning import tune

if TYPE_CHECKING:
    from ucrg.fusion.options import FusionOptions

AnyFuser = Auto | Gate | WeightTable | Selection | Knora


@dataclass(frozen=True)
class Method:
    """A row of the table.

    Attributes:
        summary: What it does, in a sentence, unless its fuser gives the reasons itself.
        needs_distances: Whether it uses coordinates in metres, and heights above ground.
        needs_weights: Whether the user must give each source a weight.
        takes_gate_parameters: Whether τ, β and γ can be set.
        max_points: How many calibration points it keeps, for so many sources and classes.
    """

    fit: Callable[[LabelledPoints, "FusionOptions"], AnyFuser]
    summary: str = ""
    needs_distances: bool = False
    needs_weights: bool = False
    takes_gate_parameters: bool = False
    max_points: Callable[[int, int], int | None] = lambda sources, classes: None


METHOD_TABLE: Mapping[str, Method] = {
    "auto": Method(
        lambda data, options: fit_auto(data, options.settings, options.seed),
        needs_distances=True,
        max_points=max_calibration_points,
    ),
    "shared": Method(
        lambda data, options: Gate(reliability=Reliability.measure(data), setting=options.setting),
        "The gate with {setting}, as set.",
        takes_gate_parameters=True,
    ),
    "tuned": Method(
        lambda data, options: tune(data, options.settings, options.seed),
        "The gate with {setting}, chosen on half of the calibration points.",
        takes_gate_parameters=True,
    ),
    "equal": Method(
        lambda data, _: WeightTable.by_source(data, [1.0] * len(data.points.sources)),
        "Every source has the same weight.",
    ),
    "fixed": Method(
        lambda data, own: WeightTable.by_source(
            data, [own.weights[s] for s in data.points.sources]
        ),
        "Each source has the weight that the study gives it.",
        needs_weights=True,
    ),
    "select": Method(
        lambda data, _: Selection(reliability=Reliability.measure(data), per_class=False),
        "The source that was most reliable overall decides.",
    ),
    "select-per-class": Method(
        lambda data, _: Selection(reliability=Reliability.measure(data), per_class=True),
        "Each class's score comes from the source most reliable for it.",
    ),
    "classwise": Method(
        lambda data, _: fit_classwise(data),
        "The weights are those under which the calibration labels are likeliest.",
    ),
    "knora": Method(
        lambda data, _: Knora.fit(data),
        "At each point, the sources that were right on the most similar points vote.",
    ),
}
METHODS = tuple(METHOD_TABLE)
