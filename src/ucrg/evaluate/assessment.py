"""What checks say of a map: the result of `ucrg assess`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ucrg._version import __version__
from ucrg.core.arrays import Array
from ucrg.core.groups import Groups, group_names
from ucrg.core.record import Record
from ucrg.evaluate.estimation import Checks, Interval, estimate, more_checks, paired_gain

ByClass = dict[str, Interval | None]
"""None where no check measures the figure."""


class CheckCounts(Record):
    """What became of the checks. The shares are percentages of the map's `points`.

    Attributes:
        answered: Those with a class, on which the figures rest.
        training_labels: Those that the map has since learnt from, which count nowhere.
        unanswered: The rows that are still empty.
        passed_over: Those without an answer, deleted or not, that precede an answered one.
        points: Those from which the sample was drawn.
        skipped_share: What the `skipped` checks stand for.
        unchecked_share: The strata that have no answer.
    """

    answered: int
    skipped: int
    training_labels: int
    unanswered: int
    passed_over: int
    points: int
    skipped_share: float
    unchecked_share: float


class Gain(Interval):
    """The map's mIoU less a rival's on the same checks; for a partial source, on its `classes`."""

    classes: tuple[str, ...] | None = None


class Assessment(Record):
    """A map's accuracy in percent, with 95% intervals.

    Attributes:
        share: Each class's true share of the points, corrected for the map's errors.
        gain: Over each source.
        unread_sources: Why a source has no gain.
        more_checks: About how many more would narrow the mIoU's interval to `wanted_width`.
    """

    ucrg_version: str = __version__
    miou: Interval
    accuracy: Interval
    iou: ByClass
    precision: ByClass
    recall: ByClass
    share: ByClass
    gain: dict[str, Gain]
    gain_over_equal: Gain | None
    unread_sources: dict[str, str]
    checks: CheckCounts
    wanted_width: float
    more_checks: int


@dataclass(frozen=True, eq=False)
class Rival:
    """(n,) its class at each check; and its own classes, if it is partial."""

    labels: Array
    groups: Groups | None = None


@dataclass(frozen=True)
class Rivals:
    sources: Mapping[str, Rival]
    equal: Rival | None
    unread: Mapping[str, str]


def assessment_of(
    checks: Checks,
    predicted: Array,
    rivals: Rivals,
    counts: CheckCounts,
    classes: Sequence[str],
    width: float,
) -> Assessment:
    def named(figures: list[Interval | None]) -> ByClass:
        return dict(zip(classes, figures, strict=True))

    def gain(rival: Rival) -> Gain | None:
        own = paired_gain(checks, predicted, rival.labels, rival.groups)
        names = group_names(rival.groups, classes) if rival.groups else None
        return Gain(**dict(own), classes=names) if own else None

    found = estimate(checks, predicted)
    return Assessment(
        miou=found.miou,
        accuracy=found.accuracy,
        iou=named(found.iou),
        precision=named(found.precision),
        recall=named(found.recall),
        share=named(found.share),
        gain={name: own for name, rival in rivals.sources.items() if (own := gain(rival))},
        gain_over_equal=rivals.equal and gain(rivals.equal),
        unread_sources=rivals.unread,
        checks=counts,
        wanted_width=width,
        more_checks=more_checks(len(checks.truth), counts.points, found.miou, width),
    )
