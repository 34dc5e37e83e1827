"""The pages' charts, drawn by Matplotlib as inline SVG."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import cast

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ucrg.core.arrays import Array
from ucrg.core.metrics import Metrics
from ucrg.core.names import printable
from ucrg.core.table import Table
from ucrg.fusion.explanation import Explanation
from ucrg.report import palette

STYLE = {
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "ucrg",  # The same chart gives the same bytes.
    "text.parse_math": False,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.02,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
}
"""The settings under which charts are to be drawn."""
_RAMP = LinearSegmentedColormap.from_list("ramp", palette.RAMP)
_LINE, _LETTER = 0.15, 0.07  # Inches.


def model_maps(model: Explanation) -> list[Markup]:
    """The reliabilities and the weights, if the method has them."""
    maps, complete = [], [source for source in model.sources if source not in model.partial]
    for title, table, full, digits, rule in (
        ("Reliability: IoU on the labels", model.reliability, 100, 1, None),
        ("Weight in each class", model.weights, 1, 2, model.rule),
    ):
        if table and complete:
            values = np.array([[*table[source].values()] for source in complete])
            axes = _heat_map(complete, model.classes, values, values / full, digits)
            for x, word in enumerate((rule or {}).values()):
                weight = "bold" if word == "hard" else "normal"
                axes.text(x, len(values) - 0.4, word, ha="center", va="top", weight=weight)
            maps.append(_svg(axes, title))
    return maps


def confusion_map(score: Metrics, marked: Sequence[str] = ()) -> Markup:
    """The cells that confuse the two `marked` classes are outlined."""
    classes, counts = list(score.iou), score.confusion
    columns = [*classes, "none"] if counts[:, -1].any() else classes
    shares = counts[:, : len(columns)] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes = _heat_map(classes, columns, 100 * shares, shares**0.5, 1)
    for x, y in permutations(map(classes.index, marked), 2):
        axes.add_patch(Rectangle((x - 0.47, y - 0.45), 0.94, 0.9, fill=False, ec="#882255", lw=1.5))
    outlined = ". Outlined: the refiner's pair" * bool(marked)
    return _svg(axes, f"Confusion: % of each true class (row) by prediction{outlined}")


def class_bars(sources: Mapping[str, Metrics], fusion: Metrics, method: str) -> list[Markup]:
    """For each class, a bar for each source and the fusion; a word where there is no IoU."""
    names, charts = _wrapped([*sources, method]), []
    for name in fusion.iou:
        ious = [score.shown_iou[name] for score in (*sources.values(), fusion)]
        axes, rows = _axes(1.1, len(names) * (_height(names) + 0.08)), range(len(names))
        tracks = axes.barh(rows, 100, color=palette.RAMP[0], tick_label=names)
        colours = [palette.RAMP[1]] * len(sources) + [palette.FUSION]
        axes.barh(rows, [0 if isinstance(v, str) else v for v in ious], color=colours)
        axes.bar_label(tracks, [v if isinstance(v, str) else f"{v:.1f}" for v in ious], padding=4)
        axes.set(xticks=[], xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
        charts.append(_svg(axes, f"{name}: IoU in %"))
    return charts


def sweep_maps(sweep: Table, column: int, name: str, digits: int) -> list[Markup]:
    """Figure 3: a map of one `column` over τ and β, for each γ."""
    taus, betas, gammas = (list(dict.fromkeys(row[i] for row in sweep.rows)) for i in range(3))
    found = {row[:3]: row[column] or 0 for row in sweep.rows}
    values = np.array([[[found[t, b, g] for b in betas] for t in taus] for g in gammas], float)
    levels = (values - values.min()) / max(np.ptp(values), 1e-9)
    rows, columns = [f"τ {tau:g}" for tau in taus], [f"β {beta:g}" for beta in betas]
    return [
        _svg(_heat_map(rows, columns, values[i], levels[i], digits), f"{name}, γ = {gamma:g}")
        for i, gamma in enumerate(gammas)
    ]


def budget_curves(budgets: Table) -> list[Markup]:
    charts = []
    for study in dict.fromkeys(str(row[0]) for row in budgets.rows):
        percents, mious = np.array([(r[1], r[3]) for r in budgets.rows if r[0] == study], float).T
        axes = _axes(3, 1.6)
        axes.plot(np.log(percents), mious, "o-", color=palette.FUSION, markersize=5)
        axes.set_xticks(np.log(percents), [f"{percent:g}%" for percent in percents])
        axes.set(xlabel="share of the calibration labels", ylabel="mIoU")
        axes.set_ylim(np.floor(mious.min() - 0.1), np.ceil(mious.max() + 0.1))
        axes.grid(axis="y", color=palette.NEUTRAL, linewidth=0.5)
        charts.append(_svg(axes, f"{study}: the shared gate"))
    return charts


def answer_curves(answers: Table) -> list[Markup]:
    charts = []
    for study in dict.fromkeys(str(row[0]) for row in answers.rows):
        counts, picked, random = np.array([r[1:] for r in answers.rows if r[0] == study], float).T
        axes = _axes(3, 1.6)
        axes.plot(counts, picked, "o-", color=palette.FUSION, markersize=4, label="picked")
        axes.plot(counts, random, "s--", color=palette.RAMP[1], markersize=4, label="at random")
        axes.set(xlabel="answers, simulated from the reference", ylabel="mIoU")
        axes.grid(axis="y", color=palette.NEUTRAL, linewidth=0.5)
        axes.legend(frameon=False, loc="lower right")
        charts.append(_svg(axes, f"{study}: auto with answers"))
    return charts


def _heat_map(
    rows: Sequence[str], columns: Sequence[str], values: Array, levels: Array, digits: int
) -> Axes:
    """Cells that show their `values`, shaded by `levels` from 0 to 1."""
    rows, columns, upright = _wrapped(rows), _wrapped(columns, 16), len(columns) > 6
    longest = max(len(line) for name in columns for line in name.split("\n"))
    width = max(_height(columns) if upright else _LETTER * longest, 0.38) + 0.04
    axes = _axes(len(columns) * width, len(rows) * (_height(rows) + 0.15))
    x, y = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    axes.pcolormesh(x, y, levels, cmap=_RAMP, vmin=0, vmax=1, edgecolors="white")
    axes.set_xticks(range(len(columns)), columns, rotation=90 * upright)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    for (row, column), value in np.ndenumerate(values):
        ink = "white" if levels[row, column] > 0.62 else "black"
        axes.text(column, row, f"{value:.{digits}f}", ha="center", va="center", c=ink)
    return axes


def _wrapped(names: Iterable[str], width: int = 26) -> list[str]:
    """Long names take several lines, since cutting them could make two alike."""
    return [textwrap.fill(printable(name), width) for name in names]


def _height(names: Iterable[str]) -> float:
    return _LINE * max(name.count("\n") + 1 for name in names)


def _axes(width: float, height: float) -> Axes:
    """Of this size in inches. The picture grows around them to hold their labels."""
    axes = Figure((width, height)).add_axes((0, 0, 1, 1), frame_on=False)
    axes.tick_params(length=0)
    return axes


def _svg(axes: Axes, title: str) -> Markup:
    axes.set_title(_wrapped([title], 52)[0], loc="left", size=10, weight="bold")
    out, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser has fonts.
        cast(Figure, axes.figure).savefig(out, format="svg", metadata=no_metadata)
    # Matplotlib has escaped the text. Its groups' ids would repeat from one chart to the next.
    svg = re.sub(r'<g id="[^"]*"', "<g", out.getvalue().partition("<svg")[2])
    return Markup('<svg role="img" aria-label="{}"').format(title) + Markup(svg)
