"""Finding each source's files, and what can be seen in them without knowing the classes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ucrg.align.fields.layout import Layout, find_layout
from ucrg.align.fields.presets import recognise
from ucrg.align.inputs import SourceInput
from ucrg.align.spec import SourceSpec
from ucrg.core.errors import UcrgError
from ucrg.core.legend import MAX_CLASSES, Legend
from ucrg.core.names import CLASS_FIELD, STANDARD_FIELD, find
from ucrg.io.base import PointFile
from ucrg.io.formats import SOURCE_SUFFIXES, open_points
from ucrg.study.drafting.class_names import named_columns
from ucrg.study.drafting.clouds import Cloud, first_codes, has_ground_filter_codes
from ucrg.study.paths import filled, spellings

# Probabilities before labels, and a tool's result before its copies of the input.
_BEST_OUTPUTS = ("prob", "pointwise_results.npz", "final_results", "/segmented.las")
_FSCT = "_FSCT_output"


@dataclass(frozen=True)
class Source:
    """`files` has each cloud's, found in `folder` by a `template` or else by its size."""

    name: str
    folder: Path
    template: str | None
    files: Mapping[Cloud, Path]

    @cached_property
    def file(self) -> PointFile | None:
        """The first that can be read."""
        for path in self.files.values():
            with suppress(UcrgError):
                return open_points(path)
        return None

    @cached_property
    def preset(self) -> str | None:
        return recognise(self.file) if self.file else None

    @cached_property
    def class_names(self) -> dict[str, str]:
        """The class of each of its score columns, if they have names."""
        with suppress(UcrgError):
            if self.file and (
                note := SourceInput(self.file.path, SourceSpec(), _numbered(2)).provenance
            ):
                return dict(zip(self.file.fields, note.classes, strict=False))
            if self.file and not self.preset:
                return named_columns(self.file)
        return {}

    @property
    def may_be_ground_filter(self) -> bool:
        """Whether it holds no model's output: only a `classification` of ground, or bare points."""
        if not self.file or self.preset or self.class_names:
            return False
        layout = self.layout(self.file, 2)
        if not layout or layout.columns:
            return False
        return layout.is_subset or layout.label_field == _standard(self.file)

    def layout(self, file: PointFile, class_count: int) -> Layout | None:
        """Where the prediction is in one of its files, with meanings that are only numbers."""
        if names := self.class_names:
            return Layout(file, file.axes, {name: (c,) for c, name in enumerate(names)})
        sizes = dict.fromkeys((class_count, *range(2, min(len(file.fields), MAX_CLASSES) + 1)))
        attempts = [(SourceSpec(), size) for size in sizes]
        if len(file.fields) - len(file.axes or ()) == 1:
            attempts.append((SourceSpec(classes={"0": "class 0"}), 2))
        is_part = any(p == file.path and file.count < c.count for c, p in self.files.items())
        standard = _standard(file)
        if standard and not (is_part and self._is_only_ground(file, standard)):
            attempts.append((SourceSpec(label_field=standard), 2))
        elif is_part:
            attempts.append((SourceSpec(holds_only="class 0"), 2))
        for spec, size in attempts:
            with suppress(UcrgError):
                layout = find_layout(file, spec, _numbered(size))
                if not (is_part and not layout.axes):  # Bare x, y and z are not three scores.
                    return layout
        return None

    @staticmethod
    def _is_only_ground(file: PointFile, standard: str) -> bool:
        """CloudCompare leaves the ground points that it exports with the classes that they had."""
        is_mixed = len(first_codes(file, standard)) > 1 and has_ground_filter_codes(file)
        return "_ground_points" in file.path.name or not is_mixed


def _standard(file: PointFile) -> str | None:
    return find(STANDARD_FIELD, file.fields)


def _numbered(count: int) -> Legend:
    return Legend(classes={f"class {c}": (c,) for c in range(count)})


def source_in(folder: Path, clouds: Sequence[Cloud]) -> Source | None:
    own = {cloud.path.resolve() for cloud in clouds}
    files = sorted(p for p in folder.rglob("*") if p.suffix.lower() in SOURCE_SUFFIXES)
    files = [path for path in files if path.resolve() not in own]
    source = _source(folder.absolute().name, folder, files, clouds)
    is_a_map = source and source.file and find(CLASS_FIELD, source.file.fields)
    return None if is_a_map else source


def sources_beside(clouds: Sequence[Cloud], copies: Sequence[Path]) -> Iterator[Source]:
    """CloudCompare's ground filter and FSCT write into the folder of their input."""
    for folder in dict.fromkeys(cloud.path.parent for cloud in clouds):
        ground = [
            p
            for p in copies
            if p.parent == folder and not re.search("(?i)(off|non).?ground", p.name)
        ]
        fsct = sorted(folder.glob(f"*{_FSCT}/segmented.las"))
        for name, files in (("ground_filter", ground), ("fsct", fsct)):
            if source := _source(name, folder, files, clouds):
                yield source


def is_written_beside(folder: Path) -> bool:
    return folder.name.endswith(_FSCT)


def _source(
    name: str, folder: Path, files: Sequence[Path], clouds: Sequence[Cloud]
) -> Source | None:
    if not files:
        return None
    if template := _template(files, [cloud.path for cloud in clouds], folder):
        paired = {cloud: filled(template, cloud.path, folder) for cloud in clouds}
        return Source(name, folder, template, {c: p for c, p in paired.items() if p.exists()})
    paired = _by_count(files, clouds)
    return Source(name, folder, None, paired) if paired else None


def _template(files: Sequence[Path], clouds: Sequence[Path], folder: Path) -> str | None:
    """The pattern that finds a file for the most clouds; of equals, the best output's."""
    paths = [file.relative_to(folder).as_posix() for file in files]
    votes: Counter[str] = Counter()
    for cloud in clouds[:50]:
        own = {
            template
            for name in spellings(cloud, "final_results")
            for path in paths
            for template in (_with_name(path, name),)
            if "{name}" in template and name in spellings(cloud, template)
        }
        parent = f"{cloud.absolute().parent.name}/"
        votes.update(own | {t.replace(parent, "{folder}/", 1) for t in own})
    best = {t for t in votes if any(word in t for word in _BEST_OUTPUTS)}
    ranked = sorted(votes, key=lambda t: (-votes[t], t not in best, "{folder}" in t, len(t), t))
    return ranked[0] if ranked and (votes[ranked[0]] > 1 or len(clouds) == 1) else None


def _with_name(path: str, name: str) -> str:
    """A short name may also be letters of another word, or of the suffix."""
    apart = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])(?=.*\.)", "{name}", path)
    return apart if apart != path else path.replace(name, "{name}")


def _by_count(files: Sequence[Path], clouds: Sequence[Cloud]) -> dict[Cloud, Path]:
    by_count: dict[int, list[Path]] = {}
    for path in files[:1000]:
        with suppress(UcrgError):
            by_count.setdefault(open_points(path).count, []).append(path)
    sizes = Counter(cloud.count for cloud in clouds)
    unique = [c for c in clouds if sizes[c.count] == 1 == len(by_count.get(c.count, []))]
    return {cloud: by_count[cloud.count][0] for cloud in unique}
