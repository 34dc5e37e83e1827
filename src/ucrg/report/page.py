"""report.html: one file that needs no network."""

import base64
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ucrg.core.arrays import Array
from ucrg.core.groups import Groups, group_names, group_numbers
from ucrg.core.preview import Preview
from ucrg.evaluate.comparison import Comparison
from ucrg.evaluate.summary import Summary
from ucrg.fusion.explanation import Explanation
from ucrg.report import palette, tables
from ucrg.report.verdict import comparison_verdict, leading_method, run_verdict

MAX_CLOUDS = 4
_MOST_POINTS, _VIEWER_BYTES = 320_000, 7_000_000


def preview_size(clouds: int, sources: int) -> int:
    """Points of each cloud that keep the page under 15 MB."""
    return min(_MOST_POINTS, _VIEWER_BYTES // (15 + sources)) // max(clouds, 2)


def run_page(summary: Summary, previews: Sequence[Preview]) -> str:
    return _page("run.html", summary=summary, verdict=run_verdict(summary), previews=previews)


def comparison_page(comparison: Comparison, previews: Sequence[Preview]) -> str:
    firsts = {episode.study: episode for episode in reversed(comparison.episodes)}
    return _page(
        "comparison.html",
        comparison=comparison,
        verdict=comparison_verdict(comparison),
        leader=leading_method(comparison),
        firsts=list(reversed(firsts.values())),
        previews=previews,
    )


def explanation_html(model: Explanation) -> str:
    """A fitted model, for a notebook."""
    return _environment().get_template("model.html").render(model=model)


def _page(template: str, **values: Any) -> str:
    from matplotlib import style

    from ucrg.report import charts

    with style.context(charts.STYLE, after_reset=True):
        return _environment().get_template(template).render(values, charts=charts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ucrg.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(tables=tables, palette=palette, asset=_asset)
    environment.filters.update(for_viewer=_for_viewer)
    return environment


def _asset(path: str) -> Markup:
    """One of the package's own files, to be pasted in as it is."""
    return Markup(files("ucrg.report").joinpath(path).read_text("utf-8"))


def _for_viewer(preview: Preview) -> dict[str, Any]:
    """Coordinates are from the cloud's middle, since float32 cannot hold UTM without jitter."""

    def packed(array: Array, dtype: str = "u1") -> str:
        return base64.b64encode(array.astype(dtype).tobytes()).decode()

    def source(name: str, groups: Groups, votes: Array) -> dict[str, Any]:
        return {
            "name": name,
            "groups": groups,
            "classes": group_names(groups, preview.classes),
            "colours": palette.source_colours(groups, preview.classes),
            "votes": packed(group_numbers(groups)[votes]),
        }

    low, high = np.quantile(preview.xyz, [0.001, 0.999], axis=0)
    origin = (low + high) / 2
    return {
        "name": preview.name,
        "points": preview.points,
        "classes": preview.classes,
        "colours": palette.colours(preview.classes),
        "sources": [*map(source, preview.sources, preview.groups, preview.votes)],
        "origin": origin.tolist(),
        "size": (high - low).tolist(),
        "xyz": packed(preview.xyz - origin, "<f4"),
        "fused": packed(preview.labels),
        "confidence": packed(np.rint(255 * preview.confidence)),
        "dissent": packed(np.rint(255 * preview.dissent)),
        "reference": None if preview.reference is None else packed(preview.reference),
    }
