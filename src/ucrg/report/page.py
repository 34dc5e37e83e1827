"""report.html: one file that needs no network."""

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
from ucrg.fusion.methods import METHOD_TABLE
from ucrg.report import palette, tables
from ucrg.report.scripts import MODULES, encoded, import_map, viewer_cloud
from ucrg.report.verdict import Verdict, comparison_verdict, leading_method, run_verdict

MAX_CLOUDS = 4
_MOST_POINTS, _VIEWER_BYTES = 320_000, 7_000_000


def preview_size(clouds: int, sources: int) -> int:
    """Points of each cloud that keep the page under 15 MB."""
    return min(_MOST_POINTS, _VIEWER_BYTES // (15 + sources)) // max(clouds, 2)


def run_page(summary: Summary, previews: Sequence[Preview]) -> str:
    verdict, count = run_verdict(summary), len(summary.clouds)
    return _page("run.html", summary=summary, verdict=verdict, previews=previews, cloud_count=count)


def with_verdict(page: str, verdict: Verdict) -> str | None:
    """A `run_page` with other opening lines; None for any other page."""
    head, start, rest = page.partition("<!-- verdict -->")
    _, end, tail = rest.partition("<!-- end of verdict -->")
    lines = _environment().get_template("verdict.html").render(verdict=verdict)
    return head + start + lines + end + tail if end else None


def comparison_page(comparison: Comparison, previews: Sequence[Preview]) -> str:
    firsts = {episode.study: episode for episode in reversed(comparison.episodes)}
    return _page(
        "comparison.html",
        comparison=comparison,
        verdict=comparison_verdict(comparison),
        leader=leading_method(comparison),
        firsts=list(reversed(firsts.values())),
        previews=previews,
        methods=METHOD_TABLE,
    )


def explanation_html(model: Explanation) -> str:
    """A fitted model, for a notebook."""
    return _environment().get_template("model.html").render(model=model)


def _page(template: str, **values: Any) -> str:
    from matplotlib import style

    from ucrg.report import charts

    with style.context(charts.STYLE, after_reset=True):
        return (
            _environment()
            .get_template(template)
            .render(values, charts=charts, import_map=import_map(MODULES))
        )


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
    def source(name: str, groups: Groups, votes: Array) -> dict[str, Any]:
        return {
            "name": name,
            "groups": groups,
            "classes": group_names(groups, preview.classes),
            "colours": palette.source_colours(groups, preview.classes),
            "votes": encoded(group_numbers(groups)[votes]),
        }

    return viewer_cloud(preview.xyz, preview.system) | {
        "name": preview.name,
        "points": preview.points,
        "classes": preview.classes,
        "colours": palette.colours(preview.classes),
        "error_colours": palette.error_colours(preview.classes),
        "sources": [*map(source, preview.sources, preview.groups, preview.votes)],
        "fused": encoded(preview.labels),
        "confidence": encoded(np.rint(255 * preview.confidence)),
        "dissent": encoded(np.rint(255 * preview.dissent)),
        "reference": None if preview.reference is None else encoded(preview.reference),
    }
