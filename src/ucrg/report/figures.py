"""The paper's qualitative figures (4 to 7) for one cloud."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.groups import group_names, group_numbers
from ucrg.core.preview import Preview
from ucrg.report import palette
from ucrg.report.raster import Layer, Region, splat

VIEWS = {"xy": (0, 1, 2), "xz": (0, 2, 1), "yz": (1, 2, 0)}
"""The axes that run across, up, and toward or away from the eye."""
_TOWARD = {"xy": 1, "xz": -1, "yz": 1}

_PANEL, _MOST_COLUMNS = 2.6, 8  # Inches; panels in a row.


def views_figure(preview: Preview) -> Figure:
    """Figure 5: the reference, the fusion and its errors, from above and from two sides."""
    layers = _layers(preview, with_sources=False)
    shapes = [_shape(_whole(preview, view)) for view in VIEWS]
    figure = Figure(
        (_PANEL * 1.25 * len(layers), _PANEL * 1.25 * sum(shapes) + 0.9), layout="constrained"
    )
    grid = figure.subplots(3, len(layers), squeeze=False, height_ratios=shapes)
    for row, view in zip(grid, VIEWS, strict=True):
        for axes, layer in zip(row, layers, strict=True):
            _draw(axes, preview, layer, view, _whole(preview, view), titled=view == "xy")
        row[0].set_ylabel(view.upper())
        _scale_bar(row[0])
    return _with_legend(figure, preview)


def sources_figure(preview: Preview, view: str, region: Region | None) -> Figure:
    """Figures 4, 6 and 7: every source beside the fusion, with `region` enlarged beneath."""
    layers, whole = _layers(preview, with_sources=True), _whole(preview, view)
    region = region or _most_disputed(preview, view)
    bands = -(-len(layers) // _MOST_COLUMNS)
    columns, shapes = -(-len(layers) // bands), [_shape(whole), _shape(region)] * bands
    figure = Figure((_PANEL * columns, _PANEL * sum(shapes) + 0.9), layout="constrained")
    grid = figure.subplots(2 * bands, columns, squeeze=False, height_ratios=shapes)
    for number, (above, below) in enumerate(zip(grid[::2].flat, grid[1::2].flat, strict=True)):
        if number >= len(layers):
            above.set_axis_off()
            below.set_axis_off()
            continue
        _draw(above, preview, layers[number], view, whole, titled=True)
        _draw(below, preview, layers[number], view, region, titled=False)
        size = region[2] - region[0], region[3] - region[1]
        above.add_patch(Rectangle(region[:2], *size, fill=False, edgecolor="black", zorder=3))
    for axes, label in zip(grid[:2, 0], (view.upper(), "enlarged"), strict=True):
        axes.set_ylabel(label)
        _scale_bar(axes)
    return _with_legend(figure, preview)


def _layers(preview: Preview, with_sources: bool) -> list[Layer]:
    def by_class(labels: Array, missing: str) -> Array:
        table = to_rgba_array([*palette.colours(preview.classes), missing])
        return table[np.minimum(labels, len(preview.classes))]

    ramp = LinearSegmentedColormap.from_list("ramp", [palette.NEUTRAL, *palette.RAMP[1:]])
    z, reference, layers = preview.xyz[:, 2], preview.reference, []
    if with_sources:
        layers.append(Layer("points, by elevation", ramp((z - z.min()) / max(np.ptp(z), 1e-9))))
    if reference is not None:
        layers.append(Layer("reference", by_class(reference, palette.NEUTRAL)))
    for name, votes, groups in zip(preview.sources, preview.votes, preview.groups, strict=True):
        own = [*palette.source_colours(groups, preview.classes), palette.NO_PREDICTION]
        colours = to_rgba_array(own).take(group_numbers(groups)[votes], axis=0, mode="clip")
        shown = "\n" + " / ".join(group_names(groups, preview.classes))
        layers += [Layer(name + shown * (name in preview.partial), colours)] * with_sources
    layers.append(Layer("fusion", by_class(preview.labels, palette.NO_PREDICTION)))
    if reference is None:
        uncertainty = (1 - preview.confidence) / (1 - 1 / len(preview.classes))
        return [*layers, Layer("uncertainty (dark is high)", ramp(uncertainty), uncertainty > 0.5)]
    wrong = (reference != NO_CLASS) & (reference != preview.labels)
    table = to_rgba_array([*palette.error_colours(preview.classes), palette.CORRECT])
    colours = table[np.where(wrong, reference, len(preview.classes))]
    return [*layers, Layer("errors, by true class", colours, wrong)]


def _whole(preview: Preview, view: str) -> Region:
    flat = preview.xyz[:, VIEWS[view][:2]]
    low, high = flat.min(axis=0), flat.max(axis=0)
    pad = 0.03 * max((high - low).max(), 1e-3)
    return low[0] - pad, low[1] - pad, high[0] + pad, high[1] + pad


def _shape(region: Sequence[float]) -> float:
    return float(np.clip((region[3] - region[1]) / (region[2] - region[0]), 0.25, 2))


def _most_disputed(preview: Preview, view: str) -> Region:
    """A square around the place where sources most often differ from the fusion."""
    flat = preview.xyz[:, VIEWS[view][:2]]
    side = max(min(np.ptp(flat, axis=0).max() / 5, np.ptp(flat, axis=0).min()), 1e-3)
    cells, cell_of = np.unique((flat - flat.min(axis=0)) // (side / 2), axis=0, return_inverse=True)
    disputes = np.bincount(cell_of.ravel(), preview.dissent)
    corner = np.clip((cells[disputes.argmax()] - 0.5) * side / 2, 0, np.ptp(flat, axis=0) - side)
    x, y = flat.min(axis=0) + corner
    return x, y, x + side, y + side


def _draw(
    axes: Axes, preview: Preview, layer: Layer, view: str, region: Region, titled: bool
) -> None:
    left, bottom, right, top = region
    image = splat(preview.xyz[:, VIEWS[view]] * (1, 1, _TOWARD[view]), layer, region)
    axes.imshow(image, extent=(left, right, bottom, top), origin="lower", interpolation="none")
    axes.set(xlim=region[::2], ylim=region[1::2], xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_color(palette.NEUTRAL)
    if titled:
        title = "\n".join(textwrap.fill(line, 30) for line in layer.title.splitlines())
        axes.set_title(title, fontsize=9 if "\n" in title else 11, parse_math=False)


def _scale_bar(axes: Axes) -> None:
    width = np.ptp(axes.get_xlim())
    power = 10 ** np.floor(np.log10(width / 3))
    metres = power * next(step for step in (5, 2, 1) if step * power <= width / 3 * 1.001)
    axes.plot([0, metres / width], [-0.025] * 2, "k", transform=axes.transAxes, clip_on=False)
    axes.annotate(
        f"{metres:g} m", (metres / width, -0.025), (4, -3), "axes fraction", "offset points", size=9
    )


def _with_legend(figure: Figure, preview: Preview) -> Figure:
    handles = [Patch(color=colour) for colour in palette.colours(preview.classes)]
    labels = [f" {name}" for name in preview.classes]  # A leading underscore would hide a name.
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
