"""An assessment in plain words and tables."""

from collections.abc import Iterator

from ucrg.core.errors import listing
from ucrg.core.table import Cell, Table
from ucrg.evaluate.assessment import Assessment, CheckCounts
from ucrg.evaluate.estimation import Interval
from ucrg.evaluate.summary import Summary
from ucrg.report.verdict import WEAK, Verdict, counted, oddities, percent

_MANY_SKIPS, _FEW_CHECKS = 10, 100


def assessed_verdict(found: Assessment, summary: Summary | None = None) -> Verdict:
    """With the map's `summary`, it also keeps what the run had to say."""
    miou, counts = found.miou, found.checks
    findings = [f"Accuracy is {_text(found.accuracy)} percent of the points."]
    findings += [*_against_rivals(found), *_weak_classes(found)]
    if summary and summary.scores:
        labelled, own = summary.scores.fusion.confusion.sum(), summary.scores.fusion.miou
        findings.append(f"On the {labelled:,} points with query labels, the mIoU is {own:.1f}.")
    return Verdict(
        f"The map scores {miou.estimate:.1f} mIoU, with a 95% interval of {miou.low:.1f} to "
        f"{miou.high:.1f}.",
        _evidence(counts),
        tuple(findings),
        (*_cautions(found), *(oddities(summary) if summary else ())),
        _next_step(found),
        (_classes_table(found), _gains_table(found)),
    )


def _text(figure: Interval, sign: str = "") -> str:
    ends = (round(value, 1) + 0.0 for value in (figure.estimate, figure.low, figure.high))
    return "{} ({} to {})".format(*(f"{value:{sign}.1f}" for value in ends))


def _evidence(counts: CheckCounts) -> str:
    text = (
        f"Evidence: {counted(counts.answered, 'check')}, drawn at random from {counts.points:,} "
        "points. The answers are taken to be right."
    )
    if counts.skipped:
        text += (
            f" Skipped: {counts.skipped:,} more, which stand for {percent(counts.skipped_share)} "
            "of the points. The figures are for the rest."
        )
    return text


def _against_rivals(found: Assessment) -> Iterator[str]:
    complete = {name: gain for name, gain in found.gain.items() if not gain.classes}
    if complete:
        best = min(complete, key=lambda name: complete[name].estimate)
        gain = complete[best]
        unsure = " These checks cannot tell which is better." * (gain.low <= 0 <= gain.high)
        among = "the best single source" + " that could be read" * bool(found.unread_sources)
        yield f"The gain over {among}, {best}, is {_text(gain, '+')}.{unsure}"


def _weak_classes(found: Assessment) -> Iterator[str]:
    """A class is cleared only if its whole interval is."""
    measured = {name: iou for name, iou in found.iou.items() if iou and found.recall[name]}
    ranked = sorted(measured, key=lambda name: measured[name].estimate)
    weak = [name for name in ranked if measured[name].estimate < WEAK]
    unsure = [name for name in ranked if name not in weak and measured[name].low < WEAK]
    if weak:
        named = (f"{name} ({measured[name].estimate:.0f})" for name in weak)
        yield f"Weak classes, by IoU: {listing(named, 8)}."
    if unsure:
        yield f"The interval reaches below an IoU of {WEAK:.0f} for {listing(unsure, 8)}."
    if not weak and not unsure and len(measured) == len(found.iou):
        yield f"No class is weak: every interval lies above an IoU of {WEAK:.0f}."


def _cautions(found: Assessment) -> Iterator[str]:
    counts = found.checks
    if counts.answered < _FEW_CHECKS:
        yield f"With under {_FEW_CHECKS} checks, take the intervals as rough."
    if absent := [name for name, iou in found.iou.items() if not iou]:
        yield (
            f"No check is {listing(absent, 8)}, by its answer or by the map. The mIoU is over the "
            "other classes, and too high if the map has missed such points."
        )
    if unseen := [name for name, iou in found.iou.items() if iou and not found.recall[name]]:
        yield f"No answer is {listing(unseen, 8)}, though the map has some: its IoU is 0."
    if counts.passed_over:
        yield (
            f"{counted(counts.passed_over, 'check')} had no answer, though later ones did. If "
            "those were the hard ones, the figures flatter the map. Answer each, or mark it skip."
        )
    if counts.skipped_share >= _MANY_SKIPS:
        least = found.accuracy.estimate * (1 - counts.skipped_share / 100)
        yield f"Were the map wrong at every skipped point, its accuracy would be {least:.1f}."
    if counts.training_labels:
        yield (
            f"Left out, as this map's training labels: {counted(counts.training_labels, 'check')}. "
            "If they were chosen because a map was wrong there, the figures flatter this one: "
            "draw a new sample."
        )
    if counts.unchecked_share:
        yield (
            f"Strata with {percent(counts.unchecked_share)} of the points have no answer. The "
            "estimates leave them out, and the intervals are wider for it."
        )
    if unread := found.unread_sources:
        yield (
            f"No gain is given over {listing(unread, 6)}, or over equal weights: "
            f"{next(iter(unread.values()))} That needs the clouds and sources where they were for "
            "the run."
        )


def _next_step(found: Assessment) -> str:
    width, left = f"{found.wanted_width:g}", found.checks.unanswered
    if not found.more_checks:
        return f"No more checks are needed for an interval {width} points wide."
    how = (
        f"Answer the {counted(left, 'row')} still empty, from the top"
        if left
        else "Draw them from the map that these came from, with `ucrg sample` and a new `--seed`, "
        "and give `ucrg assess` all the files"
    )
    return (
        f"The interval is {found.miou.width:.1f} points wide. About "
        f"{counted(found.more_checks, 'more check')} would make it {width}. {how}."
    )


def _classes_table(found: Assessment) -> Table:
    figures = found.iou, found.precision, found.recall, found.share
    return Table(
        title="Each class in percent, with 95% intervals",
        columns=("class", "IoU", "precision", "recall", "share of the points"),
        rows=[(name, *(_cell(own[name]) for own in figures)) for name in found.iou],
        note="Precision: of what the map calls this class, the part that is. Recall: of this "
        "class, the part that the map found. The shares are corrected for the map's errors.",
    )


def _cell(figure: Interval | None) -> Cell:
    return _text(figure) if figure else None


def _gains_table(found: Assessment) -> Table:
    gains = [*found.gain.items(), ("all, with equal weights", found.gain_over_equal)]
    return Table(
        title="The map's gain in mIoU on the same checks, with 95% intervals",
        columns=("over", "on the classes", "gain"),
        rows=[(name, listing(g.classes or ["all"]), _text(g, "+")) for name, g in gains if g],
        keys=2,
    )
