"""A draft's classes: the plots' codes, a source's names, or the forest legend."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ucrg.align.fields import myria3d
from ucrg.align.fields.presets import parts_of
from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError
from ucrg.core.legend import NOISE_CODES, Legend
from ucrg.core.names import find, plain
from ucrg.io.formats import open_points
from ucrg.study.drafting.plots import Plot, Roles
from ucrg.study.drafting.sample import CloudSample
from ucrg.study.drafting.sources import Source

FOREST = {2: "ground", 3: "understory", 4: "wood", 5: "foliage"}
_ASPRS = {
    1: "unclassified",
    2: "ground",
    3: "low_vegetation",
    4: "medium_vegetation",
    5: "high_vegetation",
    6: "building",
    9: "water",
    17: "bridge",
}
_USUAL_CODES = {
    "other": 1,
    "ground": 2,
    "understory": 3,
    "stem": 4,
    "foliage": 5,
    "building": 6,
    "water": 9,
    "bridge": 17,
}
_FIRST_FREE_CODE = 20  # Above those with a common meaning, and within every LAS point format.
_AGREEMENT = 0.5


@dataclass(frozen=True)
class DraftLegend:
    """With where its names come from, in words, and a remark on some of the codes."""

    legend: Legend
    origin: str
    remarks: Mapping[int, str] = field(default_factory=dict)


def draft_legend(roles: Roles, sources: Sequence[Source]) -> DraftLegend:
    named = max(sources, key=lambda source: len(_names_of(source)), default=None)
    named = named if named and _names_of(named) else None
    if roles.plots:
        return _of_plots(roles, named, any(source.preset == "myria3d" for source in sources))
    names = _names_of(named) if named else []
    # Beside other tools, one that knows only wood and leaves is a part of the forest legend.
    is_part = len(names) < len(FOREST) and all(_is_forest(name) for name in names)
    if named and not (is_part and any(_names_of(source) != names for source in sources)):
        legend = Legend(classes={name: (code,) for name, code in _with_codes(names).items()})
        return DraftLegend(legend, f"those of source '{named.name}'")
    legend = Legend(classes={name: (code,) for code, name in FOREST.items()})
    return DraftLegend(legend, "the usual ones for a forest")


def _names_of(source: Source) -> list[str]:
    if source.preset == "myria3d" and source.file and not myria3d.is_default_output(source.file):
        names = [name for name in myria3d.CLASSES.values() if find(name, source.file.fields)]
    else:
        names = [*source.class_names.values()]
    return names if len({*map(plain, names)}) == len(names) > 1 else []


def _is_forest(name: str) -> bool:
    return any(parts_of(name) & parts_of(own) for own in FOREST.values())


def _with_codes(names: Sequence[str]) -> dict[str, int]:
    codes: dict[str, int] = {}
    free = count(_FIRST_FREE_CODE)
    for name in names:
        usual = (code for part, code in reversed(_USUAL_CODES.items()) if part in parts_of(name))
        codes[name] = next((code for code in usual if code not in codes.values()), 0) or next(free)
    return codes


def _of_plots(roles: Roles, named: Source | None, has_myria3d: bool) -> DraftLegend:
    counts = sum((plot.codes for plot in roles.plots), Counter())
    ignore = [code for code in counts if not 0 <= code < NO_CLASS]
    first = roles.plots[0]
    sample = CloudSample(Scan.open(first.cloud.path))
    layers = sample.layers(sample.column(first.field))
    names = {code: "ground" for code, layer in layers.items() if layer.is_ground}
    origin = "the plots' codes; please name them"
    if roles.has_asprs_codes:
        names, origin = {**_ASPRS}, "the plots' codes, with their names in the LAS standard"
        if has_myria3d:
            names |= {
                c: n for c, n in myria3d.CLASSES.items() if c != 5 or not counts[3] + counts[4]
            }
        ignore += [code for code in (0, *NOISE_CODES) if code in counts]
    elif counts.keys() - {0, *ignore} == FOREST.keys() and names == {2: "ground"}:
        names, ignore = {**FOREST}, ignore + [0] * (0 in counts)
        origin = "the plots' codes; the names are a guess, so check them"
    codes = sorted(counts.keys() - {*ignore})
    if len(codes) < 2:
        codes, ignore = (
            sorted(c for c in counts if 0 <= c < NO_CLASS),
            [c for c in ignore if not 0 <= c < NO_CLASS],
        )
    if len(codes) < 2:
        raise UcrgError(
            f"{first.cloud.path}: its field '{first.field}' has fewer than two codes from 0 to "
            "254, so it gives no classes. Name plots with more classes, or this one with --query."
        )
    if named and (matched := _matched(named, roles.plots, codes)):
        taken = [*matched.values()]
        names = {c: n for c, n in names.items() if not find(n, taken)} | matched
        origin = f"the plots' codes, named as source '{named.name}' calls those points"
        if len(matched) == len(codes):  # Other sources' columns are likely in the same order.
            codes.sort(key=lambda code: _names_of(named).index(matched[code]))
    classes = {names.get(code, f"class_{code}"): (code,) for code in codes}
    remarks = {code: str(layers.get(code, f"{counts[code]:,} points")) for code in codes}
    return DraftLegend(Legend(classes=classes, ignore=sorted(ignore)), origin, remarks)


def _matched(source: Source, plots: Sequence[Plot], codes: Sequence[int]) -> dict[int, str]:
    """The source's name for each code with which it clearly agrees on the plots."""
    from scipy.optimize import linear_sum_assignment

    names = [*source.class_names.values()]
    table = np.zeros((len(codes), len(names)))
    for plot in [plot for plot in plots if plot.cloud in source.files and names][:3]:
        with suppress(UcrgError):
            sample = CloudSample(Scan.open(plot.cloud.path))
            if layout := source.layout(open_points(source.files[plot.cloud]), len(names)):
                truth, chosen = sample.column(plot.field), sample.choices(layout)
                table += [
                    [((truth == c) & (chosen == n)).sum() for n in range(len(names))] for c in codes
                ]
    of_code = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    of_name = table / np.maximum(table.sum(axis=0), 1)
    pairs = [*zip(*linear_sum_assignment(of_code, maximize=True), strict=True)]
    clear = [(c, n) for c, n in pairs if min(of_code[c, n], of_name[c, n]) > _AGREEMENT]
    # With as many names as codes, a class that the source is poor at has the name that is left.
    is_whole = len(names) == len(codes) and 2 * len(clear) >= len(codes)
    if len(names) < len(codes):  # A name such as "vegetation" may be that of several codes.
        clear = [(c, n) for c, n in clear if (of_code[:, n] > _AGREEMENT).sum() == 1]
    return {codes[c]: names[n] for c, n in (pairs if is_whole else clear)}
