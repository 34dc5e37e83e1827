"""The answer in plain words: how good the result is, on what evidence, and what looks odd."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ucrg.core.alignment import AlignedCloud
from ucrg.core.errors import listing
from ucrg.core.table import Table
from ucrg.evaluate.comparison import ORACLE, Comparison, unreferenced_classes
from ucrg.evaluate.evaluation import Evaluation
from ucrg.evaluate.summary import Summary
from ucrg.fusion.explanation import HeldOut
from ucrg.labelling.learning import second_look
from ucrg.report.tables import short_names, unreferenced_note
from ucrg.report.terms import explanations

WEAK = 65.0
"""A class with a lower IoU is called weak."""
_THIN_COVERAGE, _SAME = 0.95, 0.05
_WHOLE = 0.5  # The least share of a cloud that is labelled, if its labels are more than patches.
_MEASURE = (
    "draw random points with `ucrg sample`, answer them with `ucrg label --points`, and run "
    "`ucrg assess`."
)


@dataclass(frozen=True)
class Verdict:
    """Commands in `next_step` stand between backticks."""

    headline: str
    evidence: str
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    next_step: str = ""
    tables: tuple[Table, ...] = ()

    @property
    def text(self) -> str:
        return " ".join([self.headline, self.evidence, *self.findings])

    @property
    def terms(self) -> list[str]:
        """What the terms that it uses mean."""
        return explanations(self.text)


def run_verdict(summary: Summary) -> Verdict:
    """Only query labels that cover the survey give a figure for it."""
    verdict = _scored(summary, summary.scores) if summary.scores else _unscored(summary)
    return replace(verdict, warnings=tuple(oddities(summary)))


def _scored(summary: Summary, scores: Evaluation) -> Verdict:
    scored = [cloud for cloud in summary.clouds if cloud.scores]
    labelled = int(scores.fusion.confusion.sum())
    share = labelled / sum(c.points - c.noise - c.buffer - c.labels for c in scored)
    subject, evidence = (
        "The fusion scores",
        f"Evidence: query labels. Measured on {labelled:,} labelled points in "
        f"{counted(len(scored), 'query cloud')}, which played no part in fitting.",
    )
    is_patches, is_part = share < _WHOLE, len(scored) < len(summary.clouds)
    if is_patches:
        subject = "On the labelled patches alone, the fusion scores"
        evidence += (
            f" The labels cover {percent(100 * share)} of the points there, and patches tend to "
            "be the easy places: this is no figure for the survey."
        )
    elif is_part:
        subject = f"On {len(scored):,} of the {len(summary.clouds):,} clouds, the fusion scores"
        evidence += " The other clouds may score otherwise."
    findings = [_weak(scores.fusion.shown_iou, complete=not (is_patches or is_part))]
    findings += filter(None, [unreferenced_note(scores.fusion)])
    if scores.fusion.accuracy < 100 and not is_patches:
        findings.append(
            f"Reviewing the least confident tenth of the points would find "
            f"{scores.errors_in_least_confident_tenth:.0f}% of the errors. On average, the "
            f"stated confidence is {scores.ece:.1f} percentage points from how often it is right."
        )
    best = scores.best_source
    return Verdict(
        _compared(subject, scores.fusion.miou, best, scores.sources[best].miou if best else None),
        evidence,
        tuple(findings),
        next_step=f"To measure the whole survey, {_MEASURE}" * (is_patches or is_part),
    )


def _unscored(summary: Summary) -> Verdict:
    model, findings = summary.model, []
    answers = sum(summary.labels.class_points.values()) if summary.labels else 0
    plots = len(summary.calibration)
    used = [counted(plots, "calibration plot")] * bool(plots)
    used += [counted(answers, "point") + " that you labelled"] * bool(answers)
    if "model" in summary.settings:
        made = "The map is from a saved model."
    elif used:
        made = f"The map was made from {' and '.join(used)}, which cannot also test it."
    else:
        made = "The map was made without any label."
    if model.held_out:
        findings.append(held_out_finding(model.held_out))
    steps = [
        f"To improve it, answer {'more' if answers else 'a few hundred'} points with `ucrg label` "
        "or `ucrg pick`, and run again.",
        f"To measure it, {_MEASURE}",
    ]
    return Verdict(
        "Nothing measures how good this map is.",
        f"Evidence: none, since no query cloud was scored. {made}",
        tuple(findings),
        next_step=" ".join(steps),
    )


def held_out_finding(held: HeldOut) -> str:
    subject = "Each held out from the fit in turn, the calibration plots score"
    finding = _compared(subject, held.auto, held.best_source, held.source)
    if own := held.by_plot:
        finding += f" Single plots range from {min(own):.1f} to {max(own):.1f}."
    return f"{finding} That is their score, not the survey's."


def oddities(summary: Summary) -> list[str]:
    named = zip(short_names([c.cloud for c in summary.clouds]), summary.clouds, strict=True)
    notes = list(summary.model.warnings)
    if summary.labels and summary.labels.doubted:
        notes.append(second_look(summary.labels.doubted))
    if summary.failures:
        failed = listing(short_names(list(summary.failures)), 6)
        notes.append(f"{counted(len(summary.failures), 'cloud')} could not be labelled: {failed}.")
    if odd := [f"{name} ({cloud.unfamiliar:.0%})" for name, cloud in named if cloud.is_unfamiliar]:
        notes.append(
            f"Unlike the calibration, by share of points: {listing(odd, 6)}. Expect more errors "
            "there. Labels from such a cloud would help."
        )
    notes += _source_oddities([*summary.calibration, *summary.clouds])
    if summary.scores and _repeats_the_labels(summary.scores):
        notes.append(
            "The fusion repeats the query labels almost exactly, as no source does. If those "
            "labels came from ucrg, this score measures nothing."
        )
    if silent := sum(cloud.no_prediction for cloud in summary.clouds):
        notes.append(
            f"{counted(silent, 'point')} had no prediction from any source, and got class 255."
        )
    if summary.passed_over:
        left = listing(short_names(summary.passed_over), 6)
        notes.append(f"Passed over, since ucrg does not take them as clouds: {left}.")
    return [*notes, *folder_notes(summary.older_files)]


def _repeats_the_labels(scores: Evaluation) -> bool:
    best = max((source.accuracy for source in scores.sources.values()), default=0)
    return scores.fusion.accuracy >= 99.9 > 1 + best


def folder_notes(older_files: Sequence[str]) -> list[str]:
    """Files at the top of the folder come first, since they pass most easily for the result."""
    names = listing(sorted(older_files, key=lambda name: name.count("/")), 12)
    return [f"Left from an earlier job, and no part of this result: {names}."] * bool(older_files)


def _source_oddities(plots: Sequence[AlignedCloud]) -> Iterator[str]:
    named = list(zip(short_names([plot.cloud for plot in plots]), plots, strict=True))
    for source in dict.fromkeys(source for plot in plots for source in plot.sources):
        found = {name: p.sources[source] for name, p in named if p.points and source in p.sources}
        if thin := [
            f"{n} ({a.coverage:.0%})" for n, a in found.items() if a.coverage < _THIN_COVERAGE
        ]:
            yield f"Source '{source}' covers only part of {listing(thin, 6)}."
        if moved := [name for name, alignment in found.items() if alignment.matching.shift]:
            yield f"Source '{source}' was shifted to lie on {listing(moved, 6)}."


def comparison_verdict(comparison: Comparison) -> Verdict:
    table = comparison.tables["methods"]
    figures = {str(row[0]): (float(row[-2]), row[-1]) for row in table.rows if row[-2] is not None}
    leader, episodes = leading_method(comparison), len(comparison.episodes)
    studies = list(dict.fromkeys(episode.study for episode in comparison.episodes))
    average, negative = figures[leader]
    by_class = comparison.tables["classes"]
    column = by_class.columns.index(leader, 2)
    ious = {
        f"{row[1]}" + f" in {row[0]}" * (len(studies) > 1): value
        for row in by_class.rows
        if isinstance(value := row[column], float)
    }
    unreferenced = unreferenced_classes(comparison.episodes)
    suspicions = (w for episode in comparison.episodes for w in episode.models[leader].warnings)
    return Verdict(
        _compared(
            f"{leader} leads with", average, "picked with hindsight", figures.get(ORACLE, [None])[0]
        ),
        f"Evidence: query labels, in {counted(episodes, 'episode')} of {listing(studies)}.",
        (f"It fell below the best single source in {negative} of them.",) * (negative is not None)
        + (_weak(ious, complete=not unreferenced),)
        + (f"Left out for lack of reference points: {unreferenced}.",) * bool(unreferenced),
        (
            *dict.fromkeys(suspicions),
            *_source_oddities(comparison.plots),
            *folder_notes(comparison.older_files),
        ),
    )


def leading_method(comparison: Comparison) -> str:
    rows = [
        row for row in comparison.tables["methods"].rows if row[0] in comparison.episodes[0].methods
    ]
    return str(max(rows, key=lambda row: float(row[-2] or 0))[0])


def _compared(subject: str, miou: float, source: str | None, rival: float | None) -> str:
    if rival is None:
        return f"{subject} {miou:.1f} mIoU."
    gain = round(miou, 1) - round(rival, 1)  # As the reader will work it out.
    how = (
        "level with" if abs(gain) < _SAME else f"{abs(gain):.1f} {'above' if gain > 0 else 'below'}"
    )
    return f"{subject} {miou:.1f} mIoU, {how} the best single source ({source}, {rival:.1f})."


def _weak(ious: Mapping[str, float | str], complete: bool = True) -> str:
    """No class is cleared unless each has an IoU, from labels that are `complete`."""
    ranked = sorted((iou, name) for name, iou in ious.items() if not isinstance(iou, str))
    if weak := [f"{name} ({iou:.0f})" for iou, name in ranked if iou < WEAK]:
        return f"Weak classes, by IoU: {listing(weak, 8)}."
    lowest = f"is {ranked[0][0]:.0f}, for {ranked[0][1]}."
    if complete and len(ranked) == len(ious):
        return f"No class is weak: the lowest IoU {lowest}"
    return f"The lowest IoU that was measured {lowest}"


def percent(share: float) -> str:
    """Of a share that is not zero."""
    return f"{share:.0f}%" if share >= 1 else "under 1%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
