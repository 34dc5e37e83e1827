"""Where the marks of each chart go. templates/charts.html draws them as SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ucrg.core.metrics import Metrics
from ucrg.core.table import Table
from ucrg.fusion.explanation import Explanation
from ucrg.report.palette import shade

_LETTER, _LONGEST = 7.2, 22  # Pixels per character, and characters in a label.


@dataclass(frozen=True)
class Box:
    text: str
    level: float
    outlined: bool = False

    @property
    def fill(self) -> str:
        return shade(self.level)

    @property
    def ink(self) -> str:
        return "#fff" if self.level > 0.62 else "#1d2330"


@dataclass(frozen=True)
class HeatMap:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    boxes: Sequence[Sequence[Box]]
    footers: Sequence[str] = ()

    @property
    def left(self) -> float:
        return _width(self.rows) + 14

    @property
    def slanted(self) -> bool:
        return len(self.columns) > 6 and _width(self.columns) > 48

    @property
    def step(self) -> float:
        return 48 if self.slanted else max(_width(self.columns) + 8, 56)

    @property
    def top(self) -> float:
        return 0.72 * _width(self.columns) + 16 if self.slanted else 24


@dataclass(frozen=True)
class Bars:
    """A bar for each source and then one for the fusion; a word stands for a class with no IoU."""

    title: str
    bars: Sequence[tuple[str, float | str]]

    @property
    def left(self) -> float:
        return _width([name for name, _ in self.bars]) + 14


@dataclass(frozen=True)
class Curve:
    """Points are (x, y) from 0 to 1; ticks are (position, label)."""

    title: str
    points: Sequence[tuple[float, float]]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]


def clipped(label: str) -> str:
    return label if len(label) <= _LONGEST else label[: _LONGEST - 1] + "…"


def _width(labels: Sequence[str]) -> float:
    return _LETTER * max(len(clipped(label)) for label in labels)


def model_maps(model: Explanation) -> list[HeatMap]:
    def boxes(
        table: Mapping[str, Mapping[str, float]], full: float, digits: int
    ) -> list[list[Box]]:
        return [[Box(f"{v:.{digits}f}", v / full) for v in row.values()] for row in table.values()]

    names = model.sources, model.classes
    maps = [
        HeatMap(
            "Reliability: IoU on the calibration plots", *names, boxes(model.reliability, 100, 1)
        )
    ]
    if model.weights:
        rules = list((model.rule or {}).values())
        maps.append(HeatMap("Weight in each class", *names, boxes(model.weights, 1, 2), rules))
    return maps


def confusion_map(score: Metrics, marked: Sequence[str] = ()) -> HeatMap:
    """The cells that confuse the two `marked` classes are outlined."""
    classes, counts = list(score.iou), score.confusion
    columns = [*classes, "none"][: len(classes) + bool(counts[:, -1].any())]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    boxes = [
        [
            Box(f"{100 * s:.1f}", s**0.5, {a, b} == {*marked})
            for b, s in zip(columns, row, strict=False)
        ]
        for a, row in zip(classes, shares, strict=True)
    ]
    return HeatMap("Confusion: % of each true class (row) by prediction", classes, columns, boxes)


def class_bars(sources: Mapping[str, Metrics], fusion: Metrics, method: str) -> list[Bars]:
    named = [*sources.items(), (method, fusion)]
    return [Bars(c, [(name, score.shown_iou[c]) for name, score in named]) for c in fusion.iou]


def sweep_maps(sweep: Table) -> list[list[HeatMap]]:
    """Figure 3: for mIoU and for negative transfer, a map of τ by β for each γ."""
    taus, betas, gammas = (list(dict.fromkeys(row[i] for row in sweep.rows)) for i in range(3))
    panels = []
    for column, name in ((-2, "mIoU"), (-1, "Negative transfer")):
        values = {row[:3]: float(row[column] or 0) for row in sweep.rows}
        low, high = min(values.values()), max(values.values())
        boxes = {
            key: Box(f"{v:.2f}" if column == -2 else f"{v:.0f}", (v - low) / max(high - low, 1e-9))
            for key, v in values.items()
        }
        labels = [f"τ {tau:g}" for tau in taus], [f"β {beta:g}" for beta in betas]
        panels.append(
            [
                HeatMap(
                    f"{name}, γ = {g:g}", *labels, [[boxes[t, b, g] for b in betas] for t in taus]
                )
                for g in gammas
            ]
        )
    return panels


def budget_curves(budgets: Table) -> list[Curve]:
    studies = list(dict.fromkeys(str(row[0]) for row in budgets.rows))
    charts = []
    for study in studies:
        percents, mious = np.array([(r[1], r[3]) for r in budgets.rows if r[0] == study], float).T
        step = max(np.ceil((np.ptp(mious) + 0.5) / 3), 1)
        low, xs = np.floor(mious.min()), np.log10(percents) / 2
        points = list(zip(xs, (mious - low) / (4 * step), strict=True))
        x_ticks = [(x, f"{percent:g}%") for x, percent in zip(xs, percents, strict=True)]
        y_ticks = [(i / 4, f"{low + i * step:g}") for i in range(5)]
        charts.append(Curve(study, points, x_ticks, y_ticks))
    return charts
