"""The draft as commented TOML."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ucrg.core.names import printable, toml_key
from ucrg.io.formats import TEXT
from ucrg.study.drafting.legend import DraftLegend
from ucrg.study.drafting.meanings import Meanings, Value
from ucrg.study.drafting.plots import Roles
from ucrg.study.drafting.sources import Source
from ucrg.study.paths import expand, relative

_HEAD = "# A study: the classes, the clouds and the sources. After editing it, run `ucrg check`."
_UNKNOWNS = '# Replace each "?" below with a class, a list of classes, or "none".'
_NO_SOURCES = (
    "",
    "# No model's output was found, and none is needed. For each that you get, add:",
    "# [sources.kpconv]",
    '# path = "kpconv/{name}.ply"',
)


@dataclass(frozen=True)
class StudyText:
    """For a study in the folder `base`."""

    base: Path

    def written(
        self,
        classes: DraftLegend,
        roles: Roles,
        labels: str,
        sources: Sequence[tuple[Source, Meanings]],
    ) -> str:
        tables = [line for source in sources for line in self._source(*source)]
        hint = [_UNKNOWNS] * any(map(needs_editing, tables))
        lines = [_HEAD, *hint, *self._classes(classes), *self._clouds(roles, labels, classes)]
        return "\n".join([*lines, *(tables or _NO_SOURCES)]) + "\n"

    def _classes(self, draft: DraftLegend) -> Iterator[str]:
        yield from ("", "[classes]  # name = its codes in labels; the map gets the first")
        yield _comment(f"These are {draft.origin}.")
        if draft.remarks:
            yield "# Merge codes as in wood = [4, 6]. Move those for unlabelled points to `ignore`."
        for name, codes in draft.legend.classes.items():
            remark = f"  {_comment(draft.remarks[codes[0]])}" if draft.remarks else ""
            yield f"{toml_key(name)} = {[*codes]}{remark}"

    def _clouds(self, roles: Roles, labels: str, draft: DraftLegend) -> Iterator[str]:
        yield from ("", "[clouds]")
        if plots := [plot.cloud.path for plot in roles.plots]:
            yield "# Plots whose labels are taken for the truth, and learnt from."
            yield f"calibration = {self._listed(plots)}"
            yield f"label_field = {_value(roles.plots[0].field)}"
            yield f"ignore = {[*draft.legend.ignore]}"
        yield "# The scans to label."
        yield f"query = {self._listed([cloud.path for cloud in roles.query])}"
        yield f"labels = [{_value(labels)}]  # where your answers from `ucrg label` are kept"
        yield (
            f"score_query = {str(roles.score_query).lower()}  # whether classes that the scans "
            "already hold are the truth, to score against"
        )
        yield "# tiled = true  # if the scans are adjacent tiles of one survey"

    def _listed(self, clouds: Sequence[Path]) -> str:
        """By folder or by pattern where that means the same clouds, so that new ones are found."""
        names: list[str] = []
        for folder in dict.fromkeys(cloud.parent for cloud in clouds):
            own, name = [c for c in clouds if c.parent == folder], self._relative(folder)
            short = [name]
            if name == ".":  # Tables and checks will be saved here too.
                suffixes = sorted({cloud.suffix for cloud in own})
                short = [f"*{s}" for s in suffixes if s.lower() not in (".csv", ".txt")]
            found = {path.resolve() for written in short for path in expand(self.base, written)}
            is_same = found == {cloud.resolve() for cloud in own}
            is_short = is_same and (len(own) > 1 or own[0].suffix.lower() not in TEXT)
            names += short if is_short else map(self._relative, own)
        if len(names) < 2:
            return f"[{''.join(map(_value, names))}]"
        return "[" + "".join(f"\n    {_value(name)}," for name in names) + "\n]"

    def _source(self, source: Source, meanings: Meanings) -> Iterator[str]:
        lines = [f"[sources.{toml_key(_encodable(source.name))}]"]
        if source.template:
            lines.append(f"path = {_value(self._relative(source.folder / source.template))}")
        else:
            pairs = (map(self._relative, (c.path, file)) for c, file in source.files.items())
            listed = ", ".join(" = ".join(map(_value, pair)) for pair in pairs)
            lines.append(f"files = {{ {listed} }}  # paired by their numbers of points")
        yield ""
        yield from lines if meanings.is_usable else map(_comment, lines)
        yield from map(_comment, meanings.comments)
        for key, value in meanings.keys.items():
            line = f"{key} = {_value(value)}"
            yield line + "  # EDIT" * needs_editing(line)

    def _relative(self, path: Path) -> str:
        return _encodable(Path(relative(path, self.base)).as_posix())


def needs_editing(line: str) -> bool:
    return '= "?"' in line and not line.startswith("#")


def _encodable(name: str) -> str:
    """TOML cannot hold bytes that are not UTF-8, so a wildcard stands for each."""
    return re.sub(r"[\ud800-\udfff]", "?", name)


def _comment(text: str) -> str:
    return "# " + printable(text).replace("\n", " ")


def _value(value: Value) -> str:
    if isinstance(value, dict):
        return (
            f"{{ {', '.join(f'{toml_key(key)} = {_value(own)}' for key, own in value.items())} }}"
        )
    lone = value[0] if isinstance(value, list) and len(value) == 1 else value
    return json.dumps(lone, ensure_ascii=False)
