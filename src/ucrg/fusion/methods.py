"""The table of methods: how each is fitted, and what it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ucrg.core.labelled import LabelledPoints
from ucrg.fusion.auto.fitting import fit_auto
from ucrg.fusion.auto.fuser import Auto
from ucrg.fusion.auto.sampling import max_calibration_points
from ucrg.fusion.baselines import Selection, WeightTable, fit_classwise
from ucrg.fusion.gate import Gate
from ucrg.fusion.knora import Knora
from ucrg.fusion.partial import ByDistinction, PlainFuser, fit_by_distinction
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.tuning import tune

if TYPE_CHECKING:
    from ucrg.fusion.options import FusionOptions

AnyFuser = Auto | PlainFuser | ByDistinction


@dataclass(frozen=True)
class Method:
    """A row of the table.

    Attributes:
        summary: What it does, in a sentence, unless its fuser gives the reasons itself.
        needs_distances: Whether it uses coordinates in metres, and heights above ground.
        needs_labels: Whether it cannot be fitted without any.
        needs_sources: Whether it cannot do without one.
        learns_answers_apart: Whether answers come after the plots, and not among them.
        needs_weights: Whether the user must give each source a weight.
        takes_gate_parameters: Whether τ, β and γ can be set.
        max_points: How many calibration points it keeps, for so many sources and classes.
    """

    fit: Callable[[LabelledPoints, "FusionOptions"], AnyFuser]
    summary: str = ""
    needs_distances: bool = False
    needs_labels: bool = True
    needs_sources: bool = True
    learns_answers_apart: bool = False
    needs_weights: bool = False
    takes_gate_parameters: bool = False
    max_points: Callable[[int, int], int | None] = lambda sources, classes: None


def _plain(
    fit: Callable[[LabelledPoints, "FusionOptions"], PlainFuser], summary: str, **needs: Any
) -> Method:
    """A method that is written for sources with the study's classes."""
    return Method(
        lambda data, options: fit_by_distinction(data, lambda own: fit(own, options)),
        summary,
        **needs,
    )


METHOD_TABLE: Mapping[str, Method] = {
    "auto": Method(
        lambda data, options: fit_auto(data, options.seed),
        needs_distances=True,
        needs_labels=False,
        needs_sources=False,
        learns_answers_apart=True,
        max_points=max_calibration_points,
    ),
    "shared": _plain(
        lambda data, options: Gate(reliability=Reliability.measure(data), setting=options.setting),
        "The gate with {setting}, as set.",
        takes_gate_parameters=True,
    ),
    "tuned": _plain(
        lambda data, options: tune(data, options.settings, options.seed),
        "The gate with {setting}, chosen on half of the calibration points.",
        takes_gate_parameters=True,
    ),
    "equal": _plain(
        lambda data, _: WeightTable.equal(data),
        "Every source has the same weight.",
        needs_labels=False,
    ),
    "fixed": _plain(
        lambda data, own: WeightTable.by_source(
            data, [own.weights[s] for s in data.points.sources]
        ),
        "Each source has the weight that the study gives it.",
        needs_labels=False,
        needs_weights=True,
    ),
    "select": _plain(
        lambda data, _: Selection(reliability=Reliability.measure(data), per_class=False),
        "The source that was most reliable overall decides.",
    ),
    "select-per-class": _plain(
        lambda data, _: Selection(reliability=Reliability.measure(data), per_class=True),
        "Each class's score comes from the source most reliable for it.",
    ),
    "classwise": _plain(
        lambda data, _: fit_classwise(data),
        "The weights are those under which the calibration labels are likeliest.",
    ),
    "knora": _plain(
        lambda data, _: Knora.fit(data),
        "At each point, the sources that were right on the most similar points vote.",
    ),
}
METHODS = tuple(METHOD_TABLE)
