"""A job's records laid out as tables, for the terminal and the page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS
from ucrg.core.confusion import Confusion
from ucrg.core.errors import listing
from ucrg.core.legend import Legend
from ucrg.core.metrics import Metrics
from ucrg.core.reading import Reading
from ucrg.core.table import Cell, Table
from ucrg.evaluate.evaluation import PartialScore
from ucrg.evaluate.summary import CloudResult, LabelsUsed, Outcome
from ucrg.fusion.explanation import Explanation


def score_table(title: str, named: Sequence[tuple[str, Metrics]]) -> Table:
    """The last of the `named` scores settles which classes the means are over."""
    rows = [(name, *score.shown_iou.values(), score.miou, score.accuracy) for name, score in named]
    last = named[-1][1]
    columns = "", *last.iou, "mIoU", "accuracy"
    return Table(title=title, columns=columns, rows=rows, note=unreferenced_note(last))


def unreferenced_note(score: Metrics) -> str:
    if not score.unreferenced:
        return ""
    note = f"There are no reference points for {listing(score.unreferenced)}."
    labelled = 100 * Confusion(score.confusion).labelled_miou
    if abs(labelled - score.miou) < 1e-6:
        return f"{note} The mIoU is over the other classes."
    return (
        f"{note} Such a class counts as 0 in the mIoU once it is predicted; over the other "
        f"classes, the mIoU is {labelled:.1f}."
    )


def scores_table(sources: Mapping[str, Metrics], fusion: Metrics, method: str) -> Table:
    named = [*sources.items(), (f"fusion ({method})", fusion)]
    return score_table("IoU on the query clouds, in percent", named)


def partial_scores_table(partial: Mapping[str, PartialScore], method: str) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for source, own in partial.items():
        pairs = zip(own.source.shown_iou.items(), own.fusion.shown_iou.values(), strict=True)
        rows += [(source, name, iou, fused) for (name, iou), fused in pairs]
        rows.append((source, "mean", own.source.miou, own.fusion.miou))
    return Table(
        title="Sources with other classes: IoU on their own, in percent",
        columns=("source", "class", "alone", f"fusion ({method})"),
        rows=rows,
        keys=2,
    )


def weights_tables(model: Explanation) -> list[Table]:
    """Each weight with, in brackets, the reliability that it comes from."""

    def cell(weight: float | None, reliability: float | None) -> str:
        if weight is None or reliability is None:
            return f"{reliability or 0:.1f}" if weight is None else f"{weight:.2f}"
        return f"{weight:.2f} ({reliability:.1f})"

    def cells(source: str) -> Iterator[Cell]:
        weights, reliability = (
            (model.weights or {}).get(source, {}),
            model.reliability.get(source, {}),
        )
        yield from (cell(weights.get(name), reliability.get(name)) for name in model.classes)
        yield from [model.global_reliability[source]] if model.reliability else []

    title, last = "Weights", ["mIoU"] * bool(model.reliability)
    if model.reliability:
        title = "Weights (and IoU on the labels)" if model.weights else "IoU on the labels"
    if model.partial and model.weights:
        title += ", among the sources that know every class"
    rows = [(source, *cells(source)) for source in model.sources if source not in model.partial]
    if model.rule:
        rows.append(("rule", *model.rule.values(), *[""] * len(last)))
    complete = Table(title=title, columns=("source", *model.classes, *last), rows=rows, decimals=1)
    return [table for table in (complete, partial_weights_table(model)) if table.rows]


def partial_weights_table(model: Explanation) -> Table:
    listed = [(s, *pair) for s, classes in model.partial.items() for pair in classes.items()]
    columns: dict[str, list[Cell]] = {
        "source": [source for source, _, _ in listed],
        "class": [name for _, name, _ in listed],
        "weight": [own.weight for _, _, own in listed],
        "IoU on the labels": [own.reliability for _, _, own in listed],
    }
    shown = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    note = "The rest of each weight goes to the other sources that tell those classes apart."
    return Table(
        title="Sources with other classes",
        columns=tuple(shown),
        rows=list(zip(*shown.values(), strict=True)),
        keys=2,
        note=note if any(weight not in (None, 1) for weight in columns["weight"]) else "",
    )


def clouds_table(outcome: Outcome, limit: int) -> Table:
    """Up to `limit` clouds. If there are more, those that deserve a look come first."""
    clouds = list(outcome.clouds)
    if len(clouds) > limit:
        clouds.sort(key=lambda cloud: (not cloud.is_unfamiliar, _coverage(cloud) or 0))
    scores = [cloud.scores for cloud in clouds]
    columns: dict[str, list[Cell]] = {
        "cloud": short_names([cloud.cloud for cloud in clouds]),
        "points": [cloud.points for cloud in clouds],
        "least coverage %": [_coverage(cloud) for cloud in clouds],
        "unfamiliar %": [cloud.unfamiliar and 100 * cloud.unfamiliar for cloud in clouds],
        "best source": [
            s.sources[s.best_source].miou if s and s.best_source else None for s in scores
        ],
        "mIoU": [s.fusion.miou if s else None for s in scores],
        "note": [_note(cloud) for cloud in clouds],
    }
    shown = {
        name: cells[:limit] for name, cells in columns.items() if any(c is not None for c in cells)
    }
    more = (
        f"{len(clouds) - limit:,} more are in the job's JSON file." if len(clouds) > limit else ""
    )
    rows = list(zip(*shown.values(), strict=True))
    return Table(title="Clouds", columns=tuple(shown), rows=rows, note=more, decimals=1)


def shares_table(outcome: Outcome, note: str) -> Table:
    """Over all clouds."""
    points = sum((Counter(_by_class(cloud)) for cloud in outcome.clouds), Counter[str]())
    names = dict.fromkeys(name for cloud in outcome.clouds for name in _by_class(cloud))
    rows = [(name, points[name], 100 * points[name] / max(points.total(), 1)) for name in names]
    columns = "class", "points", "share %"
    return Table(title="The map", columns=columns, rows=rows, note=note, decimals=1)


def classes_table(outcome: Outcome, legend: Legend, root: Path) -> Table:
    """A row for each cloud and class. A cloud goes by the name of its output in `root`."""
    codes = {name: own[0] for name, own in legend.classes.items()}
    rows = [
        (
            Path(cloud.output).relative_to(root).as_posix(),
            name,
            codes.get(name, NO_CLASS),
            points,
            100 * points / max(cloud.points, 1),
        )
        for cloud in outcome.clouds
        for name, points in _by_class(cloud).items()
    ]
    columns = "cloud", "class", "code", "points", "share_percent"
    return Table(title="Classes", columns=columns, rows=rows, keys=2)


def _by_class(cloud: CloudResult) -> dict[str, int]:
    silent = {"(no prediction)": cloud.no_prediction} if cloud.no_prediction else {}
    return cloud.class_points | silent


def labels_table(labels: LabelsUsed) -> Table:
    rows = [*labels.class_points.items(), *[("skipped", labels.skipped)] * bool(labels.skipped)]
    note = f"From {len(labels.files):,} file(s). They stay as you gave them, and are not scored."
    return Table(title="Your labels", columns=("class", "points"), rows=rows, note=note)


def matching_table(readings: Mapping[str, Reading], clouds: Sequence[AlignedCloud]) -> Table:
    """For each source, over all clouds."""
    rows = []
    for name, reading in readings.items() if clouds else ():
        found = [cloud.sources[name] for cloud in clouds]
        ways = ", ".join(dict.fromkeys(alignment.matching.by for alignment in found))
        rows.append(
            (name, reading.kind, ways, 100 * min(alignment.coverage for alignment in found))
        )
    columns = "source", "kind of score", "matched by", "least coverage %"
    return Table(title="How the sources were read", columns=columns, rows=rows, decimals=1)


def short_names(paths: Sequence[str]) -> list[Cell]:
    """File names, each with its folder if it has a namesake."""
    uses = Counter(Path(path).name for path in paths)
    return ["/".join(Path(path).parts[-1 - (uses[Path(path).name] > 1) :]) for path in paths]


def _coverage(cloud: CloudResult) -> float | None:
    return min((100 * alignment.coverage for alignment in cloud.sources.values()), default=None)


def _note(cloud: CloudResult) -> str | None:
    notes = ["unchanged, so kept"] if cloud.kept else []
    if cloud.noise:
        notes.append(f"{cloud.noise:,} withheld or noise")
    if cloud.buffer:
        notes.append(f"{cloud.buffer:,} scored in another tile")
    if cloud.lacks_height_field:
        notes.append("no height field, so heights were computed")
    if cloud.lacks_fields:
        notes.append(f"labelled without {listing(cloud.lacks_fields)}")
    if cloud.not_scored:
        notes.append(f"not scored: {cloud.not_scored}")
    return "; ".join(notes) or None
