"""Results as pandas DataFrames. Nothing else in ucrg needs pandas."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ucrg.core.arrays import NO_CLASS
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError, needing, require_choice
from ucrg.core.metrics import Metrics
from ucrg.core.table import Table
from ucrg.evaluate.assessment import Assessment
from ucrg.evaluate.comparison import Comparison
from ucrg.evaluate.summary import Outcome
from ucrg.fusion.explanation import Explanation
from ucrg.model.model import Model

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(result: Any, table: str | None = None) -> "DataFrame":
    """A `result` as a DataFrame. Figures are in percent, but for weights and a decision's scores.

    Args:
        result: What `decide`, `score`, `compare`, `fit`, `assess`, `run` or `apply` returned; or
            one table or one set of scores from within it.
        table: Which one, of a result that has several: "confusion" of a score, "reliability" of
            a model, or any of a comparison's `tables`.
    """
    with needing("pandas", "a DataFrame"):
        import pandas  # noqa: F401
    frames = _frames(result.explain() if isinstance(result, Model) else result)
    if table is not None:
        require_choice("table", table, frames)
    return frames[table] if table else next(iter(frames.values()))


def _frames(result: Any) -> dict[str, "DataFrame"]:
    """Each table of `result`, the main one first."""
    match result:
        case Decision():
            return {"points": _points(result)}
        case Metrics():
            return {"classes": _classes(result), "confusion": _confusion(result)}
        case Comparison():
            tables = {"methods": result.tables["methods"], **result.tables}
            return {name: _table(own) for name, own in tables.items()}
        case Table():
            return {"table": _table(result)}
        case Explanation():
            by_name = {"weights": result.weights or {}, "reliability": result.reliability}
            return {name: _by_source(result, own) for name, own in by_name.items()}
        case Assessment():
            return {"estimates": _estimates(result)}
        case Outcome():
            return {"clouds": _clouds(result)}
    raise UcrgError(
        f"found {type(result).__name__}, expected what decide, score, compare, fit, assess, run "
        "or apply returns."
    )


def _frame(rows: Sequence[Sequence[Any]], columns: Sequence[str], keys: int = 1) -> "DataFrame":
    """The first `keys` columns are the index, and None is NaN."""
    import pandas as pd

    cells = [[np.nan if cell is None else cell for cell in row] for row in rows]
    frame = pd.DataFrame(cells, columns=range(len(columns))).set_index(list(range(keys)))
    return frame.rename_axis(list(columns[:keys])).set_axis(list(columns[keys:]), axis="columns")


def _table(table: Table) -> "DataFrame":
    return _frame(table.rows, table.columns, table.keys)


def _points(decision: Decision) -> "DataFrame":
    import pandas as pd

    names = decision.classes or tuple(map(str, range(decision.scores.shape[1])))
    indices = np.where(decision.labels == NO_CLASS, -1, decision.labels.astype(np.int16))
    columns = {
        "class": pd.Categorical.from_codes(indices, names),
        "code": decision.codes if decision.class_codes else None,
        "confidence": decision.confidence,
        "unfamiliar": decision.unfamiliar,
        **{f"p_{name}": own for name, own in zip(names, decision.scores.T, strict=True)},
    }
    return pd.DataFrame({name: own for name, own in columns.items() if own is not None})


def _classes(metrics: Metrics) -> "DataFrame":
    def percent(part: int, whole: int) -> float | None:
        return 100 * part / whole if whole else None

    counts = metrics.confusion
    figures = zip(counts.diagonal(), counts.sum(axis=0)[:-1], counts.sum(axis=1), strict=True)
    rows = [
        (name, iou, percent(hits, predicted), percent(hits, points), points)
        for (name, iou), (hits, predicted, points) in zip(metrics.iou.items(), figures, strict=True)
    ]
    return _frame(rows, ("class", "iou", "precision", "recall", "points"))


def _confusion(metrics: Metrics) -> "DataFrame":
    rows = [(name, *row) for name, row in zip(metrics.iou, metrics.confusion, strict=True)]
    frame = _frame(rows, ("truth", *metrics.iou, "no prediction"))
    return frame.rename_axis(columns="predicted")


def _by_source(model: Explanation, table: Mapping[str, Mapping[str, Any]]) -> "DataFrame":
    rows = [(s, *(table.get(s, {}).get(c) for c in model.classes)) for s in model.sources]
    return _frame(rows, ("source", *model.classes))


def _estimates(result: Assessment) -> "DataFrame":
    figures = {("miou", "all"): result.miou, ("accuracy", "all"): result.accuracy}
    for figure in ("iou", "precision", "recall", "share", "gain"):
        figures |= {(figure, name): own for name, own in getattr(result, figure).items()}
    if result.gain_over_equal:
        figures["gain_over_equal", "all"] = result.gain_over_equal
    rows = [
        (*key, *((own.estimate, own.low, own.high) if own else [None] * 3))
        for key, own in figures.items()
    ]
    return _frame(rows, ("figure", "of", "estimate", "low", "high"), keys=2)


def _clouds(outcome: Outcome) -> "DataFrame":
    classes = list(dict.fromkeys(name for cloud in outcome.clouds for name in cloud.class_points))
    rows = [
        (
            cloud.cloud,
            cloud.output,
            cloud.points,
            *(cloud.class_points.get(name) for name in classes),
            cloud.no_prediction,
            cloud.scores and cloud.scores.fusion.miou,
            cloud.scores and cloud.scores.fusion.accuracy,
        )
        for cloud in outcome.clouds
    ]
    return _frame(
        rows, ("cloud", "output", "points", *classes, "no prediction", "miou", "accuracy")
    )
