"""`ucrg init`: a first draft of a study, from the folders that a user already has."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ucrg.align.fields.layout import PREDICTIONS
from ucrg.align.fields.presets import recognise
from ucrg.align.reference import count_codes
from ucrg.align.scan import Scan
from ucrg.core.errors import UcrgError
from ucrg.core.names import find, toml_key
from ucrg.io.atomic import write_text
from ucrg.io.base import PointFile
from ucrg.io.formats import SOURCE_SUFFIXES, open_points
from ucrg.io.paths import AnyPath
from ucrg.study.paths import clouds_in, clouds_named, filled, relative, spellings

_LABEL_FIELDS = ("classification", "label", "labels", "class", "semantic_seg", "semantic", "gt")
_CLOUD_FOLDERS = ("clouds", "plots", "calibration", "labelled", "query", "tiles", "scans")
_NOT_SOURCES = ("training", "train", "out", "output", "results")
# Probabilities before labels, and a tool's result before its copies of the input.
_BEST_OUTPUTS = ("prob", "pointwise_results.npz", "final_results")


@dataclass(frozen=True)
class _Cloud:
    path: Path
    count: int
    label_field: str | None
    codes: Counter[int]


def init(
    folder: AnyPath = ".",
    out: AnyPath | None = None,
    *,
    calibration: Sequence[AnyPath] = (),
    query: Sequence[AnyPath] = (),
    sources: Sequence[AnyPath] = (),
) -> Path:
    """Draft a commented study, by default as ucrg.toml in `folder`, and return its path.

    Clouds and source folders that are not named are looked for in `folder`. Clouds with labels
    then calibrate, and the rest are the query; if all have labels, the first calibrates.
    """
    root = Path(folder)
    path = Path(out) if out else root / "ucrg.toml"
    if path.exists():
        raise UcrgError(f"{path}: it exists already. Move it, or choose another name with -o.")
    if not root.is_dir():
        raise UcrgError(f"{root}: there is no such folder. Name the one that holds your clouds.")
    folders = sorted(p for p in root.iterdir() if p.is_dir() and not p.name.startswith("."))
    plots, others = ([_inspect(p) for p in clouds_named(named)] for named in (calibration, query))
    if not plots:
        taken = {cloud.path for cloud in others}
        found = [_inspect(cloud) for cloud in _clouds_under(root, folders) if cloud not in taken]
        plots = [cloud for cloud in found if cloud.label_field]
        plots = plots[: None if others or len(plots) < len(found) else 1]
        others = others or [cloud for cloud in found if cloud not in plots]
    if not any(cloud.label_field for cloud in plots):
        raise UcrgError(
            f"{root}: found no cloud with labels in one of the fields {', '.join(_LABEL_FIELDS)}. "
            "Name the labelled plots with --calibration."
        )

    clouds, homes = [*plots, *others], {cloud.path.parent.resolve() for cloud in (*plots, *others)}
    guessed = [
        f for f in folders if f.resolve() not in homes and f.name.lower() not in _NOT_SOURCES
    ]
    draft = _Draft(path.parent)
    lines = [*draft.classes(plots), *draft.clouds(plots, others)]
    for source in map(Path, sources or guessed):
        lines += draft.source(source, clouds, required=bool(sources))
    if not any(line.startswith("\n[sources.") for line in lines):
        lines += ["", "# No model's output was found. Add a table like this for each:"]
        lines += ["# [sources.kpconv]", '# path = "kpconv/{name}.ply"']
    write_text(path, "\n".join(lines) + "\n")
    return path


def _clouds_under(root: Path, folders: Sequence[Path]) -> list[Path]:
    if named := [c for f in folders if f.name.lower() in _CLOUD_FOLDERS for c in clouds_in(f)]:
        return named
    usable = [f for f in folders if f.name.lower() not in _NOT_SOURCES]
    return clouds_in(root) or [c for f in usable for c in clouds_in(f) if not _is_prediction(c)]


def _is_prediction(path: Path) -> bool:
    file = open_points(path)
    marked = recognise(file) or any(
        find(name, file.fields) for name in (*PREDICTIONS, "ucrg_class")
    )
    return bool(
        marked or not file.axes or (path.suffix == ".ply" and not _inspect(path).label_field)
    )


def _inspect(path: Path) -> _Cloud:
    file = Scan.open(path).file
    bare = file.tables.get("", ())[3:4]
    for field in (*filter(None, (find(name, file.fields) for name in _LABEL_FIELDS)), *bare):
        if (codes := count_codes(file, field)) and len(codes) > 1:
            return _Cloud(path, file.count, field, codes)
    return _Cloud(path, file.count, None, Counter())


@dataclass(frozen=True)
class _Draft:
    base: Path

    def _quoted(self, path: Path) -> str:
        """TOML cannot hold bytes that are not UTF-8, so a wildcard stands for each."""
        written = re.sub(r"[\ud800-\udfff]", "?", Path(relative(path, self.base)).as_posix())
        return json.dumps(written, ensure_ascii=False)

    def classes(self, plots: Sequence[_Cloud]) -> Iterator[str]:
        codes = sum((plot.codes for plot in plots), Counter())
        yield "# A draft. Edit it, and then see how it reads with `ucrg check`."
        yield "\n# The codes found in the plots. Name the classes, put them in the order of"
        yield "# your models' score columns, merge codes (wood = [4, 6]), and move to `ignore`"
        yield "# those that mean unlabelled."
        yield "[classes]"
        for code in sorted(code for code in codes if 0 <= code < 255):
            yield f"class_{code} = [{code}]  # {codes[code]:,} points"

    def clouds(self, plots: Sequence[_Cloud], others: Sequence[_Cloud]) -> Iterator[str]:
        yield "\n[clouds]"
        for role, clouds in (("calibration", plots), ("query", others)):
            yield f"{role} = [" + "".join(f"\n    {self._quoted(c.path)}," for c in clouds) + "\n]"
        yield f"label_field = {json.dumps(next(c.label_field for c in plots if c.label_field))}"
        yield f"ignore = {sorted({c for plot in plots for c in plot.codes if not 0 <= c < 255})}"
        yield "# tiled = true  # if the query clouds are adjacent tiles of one survey"

    def source(self, folder: Path, clouds: Sequence[_Cloud], required: bool) -> Iterator[str]:
        files = sorted(p for p in folder.rglob("*") if p.suffix.lower() in SOURCE_SUFFIXES)
        template = _template(files, [cloud.path for cloud in clouds], folder)
        paired = {} if template else _by_count(files, clouds)
        if not template and not paired:
            if required:
                raise UcrgError(f"{folder}: no file in it goes with a cloud, by name or by size.")
            return
        yield f"\n[sources.{toml_key(folder.absolute().name)}]"
        if template:
            yield f"path = {self._quoted(folder / template)}"
            paired = {c.path: filled(template, c.path, folder) for c in clouds}
        else:
            pairs = ", ".join(f"{self._quoted(c)} = {self._quoted(f)}" for c, f in paired.items())
            yield f"files = {{ {pairs} }}  # paired by their numbers of points"
        with suppress(UcrgError, StopIteration):  # `ucrg check` will explain.
            yield from _reading_hints(open_points(next(filter(Path.exists, paired.values()))))


def _template(files: Sequence[Path], clouds: Sequence[Path], folder: Path) -> str | None:
    """The pattern that finds a file for the most clouds; of equals, the best output's."""
    paths = [file.relative_to(folder).as_posix() for file in files]
    votes: Counter[str] = Counter()
    for cloud in clouds[:50]:
        own = {
            template
            for name in spellings(cloud, "final_results")
            for template in (path.replace(name, "{name}") for path in paths if name in path)
            if name in spellings(cloud, template)
        }
        parent = f"{cloud.absolute().parent.name}/"
        votes.update(own | {t.replace(parent, "{folder}/", 1) for t in own})
    best = {t for t in votes if any(word in t for word in _BEST_OUTPUTS)}
    ranked = sorted(votes, key=lambda t: (-votes[t], t not in best, "{folder}" in t, len(t), t))
    return ranked[0] if ranked and (votes[ranked[0]] > 1 or len(clouds) == 1) else None


def _by_count(files: Sequence[Path], clouds: Sequence[_Cloud]) -> dict[Path, Path]:
    by_count: dict[int, list[Path]] = {}
    for path in files[:1000]:
        with suppress(UcrgError):
            by_count.setdefault(open_points(path).count, []).append(path)
    sizes = Counter(cloud.count for cloud in clouds)
    unique = [c for c in clouds if sizes[c.count] == 1 == len(by_count.get(c.count, []))]
    return {cloud.path: by_count[cloud.count][0] for cloud in unique}


def _reading_hints(file: PointFile) -> Iterator[str]:
    if preset := recognise(file):
        yield f'preset = "{preset}"  # it goes by class names such as ground, wood and foliage'
    elif columns := file.tables.get(""):
        yield f"# It has {len(columns)} unnamed column(s). If they are not in the classes' order:"
        yield '# classes = { 0 = "...", 1 = "..." }'
    else:
        yield f"# Its fields are {json.dumps(list(file.fields)[:30])[1:-1]}."
        yield "# Scores are found by class name. For labels, add label_field and classes."
