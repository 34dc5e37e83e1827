"""A job's records laid out as tables, for the terminal and the page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ucrg.core.alignment import AlignedCloud
from ucrg.core.confusion import Confusion
from ucrg.core.errors import listing
from ucrg.core.metrics import Metrics
from ucrg.core.reading import Reading
from ucrg.core.table import Cell, Table
from ucrg.evaluate.summary import CloudResult, Outcome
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


def weights_table(model: Explanation) -> Table:
    """Each weight with, in brackets, the reliability that it comes from."""

    def cell(source: str, name: str) -> str:
        reliability = f"{model.reliability[source][name]:.1f}"
        return (
            f"{model.weights[source][name]:.2f} ({reliability})" if model.weights else reliability
        )

    rows: list[tuple[Cell, ...]] = [
        (source, *(cell(source, name) for name in model.classes), model.global_reliability[source])
        for source in model.sources
    ]
    if model.rule:
        rows.append(("rule", *model.rule.values(), ""))
    title = (
        "Weights (and IoU on the calibration plots)"
        if model.weights
        else "IoU on the calibration plots"
    )
    return Table(title=title, columns=("source", *model.classes, "mIoU"), rows=rows, decimals=1)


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
        "best source": [s.sources[s.best_source].miou if s else None for s in scores],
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
    if cloud.not_scored:
        notes.append(f"not scored: {cloud.not_scored}")
    return "; ".join(notes) or None
