"""Label files: points with a class each, as people and their programs save them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, every_nth, has_position
from ucrg.core.errors import UcrgError, listing, suggestion
from ucrg.core.legend import Legend
from ucrg.core.names import CLASS_FIELD, STANDARD_FIELD, find, plain
from ucrg.io.base import CloudFile, PointFile
from ucrg.io.formats import TEXT, open_points
from ucrg.io.label_classes import (
    SKIP,
    SKIPPED,
    UNKNOWN,
    class_called,
    class_mentioned,
    meaning_of_cells,
    meaning_of_codes,
)
from ucrg.io.label_text import as_written, decimals_of

if TYPE_CHECKING:
    from ucrg.io.text.sheet import Sheet

PAGE_FILE = "from-the-page.csv"
"""Where `ucrg label` keeps its answers. It counts after the other files of its folder."""
USED_FILE = "labels-used.csv"
"""In an output folder: every answer that the map holds."""

_LARGEST_SHEET = 1 << 22  # Bytes. Larger text of nothing but numbers is read as a cloud is.
_LEAST_MAP, _MOSTLY = 1000, 0.9  # Points, and the share of them that have the predicted code.


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The n points of a label file. Of a labelled cloud, they are only those with a label.

    Attributes:
        position: (n, 3) float64 as written, in the cloud's own system.
        classes: (n,) uint8 class indices; `NO_CLASS` where skipped or empty.
        skipped: (n,) whether the answer is "cannot tell".
        cloud: (n,) the name of each point's cloud, or "".
        lines: (n,) the line of each in a sheet, or else its number in the file, from 1.
        columns: (n,) the text of a sheet's further columns, by their names in lower case.
        point_count: How many points the file holds, if it is a cloud and not a sheet.
        by_name: Whether the file's name gave every point its class.
    """

    path: Path
    position: Array
    classes: Array
    skipped: Array
    cloud: Array
    lines: Array
    columns: Mapping[str, Array] = field(default_factory=dict)
    point_count: int | None = None
    by_name: bool = False

    def __len__(self) -> int:
        return len(self.position)

    @property
    def answered(self) -> Array:
        """(n,) whether each has a class or a skip."""
        return (self.classes != NO_CLASS) | self.skipped

    @property
    def rounding(self) -> Array:
        """(3,) how far each coordinate may be off, for its decimals or for being a float32."""
        halves = []
        for values in every_nth(self.position, 10_000).T:
            half, single = 0.5 / 10 ** decimals_of(values), values.astype(np.float32)
            if (np.abs(values - single) <= half).all():
                half = max(half, float(np.spacing(np.abs(single).max(initial=0))) / 2)
            halves.append(half)
        return np.array(halves)

    def place(self, line: int) -> str:
        """The file and the line, for a message."""
        return f"{self.path}, {'line' if self.point_count is None else 'point'} {line}"


def read_label_file(path: Path, legend: Legend, label_field: str = STANDARD_FIELD) -> LabelFile:
    """Read a sheet or a cloud. `label_field` is where a cloud has its codes."""
    from ucrg.io.text.sheet import Sheet

    is_text = path.suffix.lower() in TEXT
    if is_text and not (path.is_file() and path.stat().st_size > _LARGEST_SHEET):
        return _of_sheet(Sheet.read(path), legend, label_field)
    file = open_points(path)
    if is_text and isinstance(file, CloudFile) and (file.text_fields or find("cloud", file.fields)):
        return _of_sheet(Sheet.read(path), legend, label_field)
    return _of_cloud(file, legend, label_field)


@dataclass(frozen=True)
class _Roles:
    """Which columns hold the coordinates, the class, the cloud, and a picked point's name."""

    axes: Sequence[str]
    classes: str | None
    cloud: str | None = None
    point_name: str | None = None


def _roles_in(sheet: "Sheet", label_field: str) -> _Roles:
    names, is_word = list(sheet.columns), sheet.dialect.is_word
    if len(axes := [name for axis in "xyz" if (name := find(axis, names))]) == 3:
        return _Roles(axes, _class_column(names, label_field), find("cloud", names))
    axes, leading, codes = _unnamed_columns(sheet.path, names, sheet.numbers, label_field)
    after = names[names.index(axes[2]) + 1 :]
    classes = next((name for name in after if any(map(is_word, sheet.text(name)))), codes)
    first = sheet.text(leading)[0] if leading else ""
    if not is_word(first):
        return _Roles(axes, classes)
    if not classes:
        return _Roles(axes, None, point_name=leading)
    return _Roles(axes, classes, None if first.startswith("Point #") else leading)


def _of_sheet(sheet: "Sheet", legend: Legend, label_field: str) -> LabelFile:
    path, lines = sheet.path, sheet.lines
    if not len(lines):
        columns = {name.casefold(): sheet.text(name) for name in sheet.columns}
        further = {n: own for n, own in columns.items() if n not in ("cloud", *"xyz", "class")}
        return _labels(path, np.empty((0, 3)), np.empty(0, np.int16), lines, columns=further)
    roles = _roles_in(sheet, label_field)
    position = np.column_stack([sheet.numbers(axis) for axis in roles.axes])
    for row, axis in np.argwhere(~np.isfinite(position))[:1]:
        raise UcrgError(
            f"{path}, line {lines[row]}: its {'xyz'[axis]} is "
            f"{sheet.text(roles.axes[axis])[row][:40]!r}, expected a number such as "
            f"1234{sheet.dialect.decimal}5, with no unit or thousands separator. Mend that line."
        )

    meanings, by_name = _meanings_in(sheet, roles, legend, label_field)
    for row in np.flatnonzero(meanings == UNKNOWN)[:1]:
        cell = sheet.text(roles.classes or roles.point_name or "")[row]
        raise _unknown_class(f"{path}, line {lines[row]}", cell, legend)
    further = {
        name.casefold(): as_written(sheet.text(name))
        for name in sheet.columns
        if name not in (*roles.axes, roles.classes, roles.cloud)
    }
    clouds = as_written(sheet.text(roles.cloud)) if roles.cloud else None
    return _labels(path, position, meanings, lines, clouds, columns=further, by_name=by_name)


def _meanings_in(
    sheet: "Sheet", roles: _Roles, legend: Legend, label_field: str
) -> tuple[Array, bool]:
    """(n,) what each row says, and whether it is the file's name that says it."""
    path, meanings = sheet.path, None
    if roles.point_name:  # In CloudCompare, a picked point can be named for its class.
        own = [class_called(cell, legend) for cell in sheet.text(roles.point_name)]
        if set(own) != {None}:
            rest = _class_in_name(path, legend)
            rest = UNKNOWN if rest is None else rest
            return np.array([rest if found is None else found for found in own], np.int16), False
    if roles.classes:
        cells = sheet.text(roles.classes)
        is_class_column = plain(roles.classes) == "class" and plain(label_field) != "class"
        is_typed = is_class_column or any(map(sheet.dialect.is_word, set(cells)))
        meanings = meaning_of_cells(cells, legend, sheet.dialect, of_cloud=not is_typed)
        if is_typed:
            return meanings, False
    named = _class_of_file(path, legend, meanings, sheet.columns)
    if named is None and meanings is not None:
        return meanings, False
    return np.full(len(sheet.lines), named, np.int16), True


def _of_cloud(file: PointFile, legend: Legend, label_field: str) -> LabelFile:
    path, names = file.path, list(file.fields)
    axes: Sequence[str] | None = file.axes
    if axes:
        column = _class_column(names, label_field, sheet=False)
    else:
        axes, _, column = _unnamed_columns(path, names, lambda n: file.sample([n]), label_field)
    named, meanings = class_called(path.stem, legend), None
    if named is None and file.count and (not column or class_mentioned(path, legend) is not None):
        if column:
            codes = (np.ascontiguousarray(chunk.column(column)) for chunk in file.chunks())
            meanings = np.concatenate([meaning_of_codes(own, legend, True) for own in codes])
        named = _class_of_file(path, legend, meanings, names)

    if named is None and column:
        _refuse_own_prediction(file, column)

    parts, seen = [(np.empty((0, 3)), np.empty(0, np.int16), np.empty(0, np.int64))], 0
    for chunk in file.chunks():
        if named is None and column:
            own = meaning_of_codes(np.ascontiguousarray(chunk.column(column)), legend, True)
            for row in np.flatnonzero(own == UNKNOWN)[:1]:
                code = f"{chunk.column(column)[row]:g}"
                raise _unknown_class(f"{path}, point {seen + row + 1}", code, legend)
        else:
            own = np.full(len(chunk), named, np.int16)
        rows = np.flatnonzero(own != NO_CLASS)
        position = chunk.at(rows, axes)
        placed = has_position(position)
        parts.append((position[placed], own[rows[placed]], rows[placed] + seen + 1))
        seen += len(chunk)
    position, meanings, numbers = map(np.concatenate, zip(*parts, strict=True))
    return _labels(path, position, meanings, numbers, point_count=seen, by_name=named is not None)


def _refuse_own_prediction(file: PointFile, column: str) -> None:
    """A map's `classification` is ucrg's guess, but for the few points that were corrected."""
    if not (predicted := find(CLASS_FIELD, file.fields)) or file.count < _LEAST_MAP:
        return
    same = sum(np.count_nonzero(c.column(column) == c.column(predicted)) for c in file.chunks())
    if same > _MOSTLY * file.count:
        raise file.fault(
            f"its field '{column}' holds ucrg's own prediction at {100 * same / file.count:.1f}% "
            "of its points, which would all count as your answers. Save only the points that you "
            "corrected, in a file for each class, named for it."
        )


def _labels(
    path: Path,
    position: Array,
    meanings: Array,
    lines: Array,
    cloud: Array | None = None,
    **rest: Any,
) -> LabelFile:
    classes = np.minimum(meanings, NO_CLASS).astype(np.uint8)
    cloud = np.broadcast_to(np.array(""), len(lines)) if cloud is None else cloud
    return LabelFile(path, position, classes, meanings == SKIPPED, cloud, lines, **rest)


def _class_column(names: Sequence[str], label_field: str, sheet: bool = True) -> str | None:
    wanted = ("class", label_field) if sheet else (label_field, "class")
    found = [find(name, names) for name in (*wanted, "label")]
    if label_field.isdecimal():
        found += [name for name in names[int(label_field) :][:1] if not find(name, "xyz")]
    return next(filter(None, found), None)


def _unnamed_columns(
    path: Path, names: Sequence[str], numbers: Callable[[str], Array], label_field: str
) -> tuple[list[str], str | None, str | None]:
    """Without a header: the coordinates, a name or an index before them, and the codes."""
    if len(names) < 3:
        raise UcrgError(
            f"{path}: found no x, y and z in it. Expected a point on each line, under a header "
            "such as cloud,x,y,z,class. If it holds no labels, move it out of clouds.labels."
        )
    leads = False
    if len(names) > 3:
        first, fourth = numbers(names[0]).ravel(), numbers(names[3]).ravel()
        is_index = (first % 1 == 0).all() and (
            (fourth % 1 > 0).any() or (len(first) > 2 and (np.diff(first) == 1).all())
        )
        leads = bool(np.isnan(first).mean() > 0.5 or is_index)
    axes, after = list(names[leads : leads + 3]), names[leads + 3 :]
    column = after[0] if len(after) == 1 else label_field if label_field in after else None
    return axes, names[0] if leads else None, column


def _class_in_name(path: Path, legend: Legend) -> int | None:
    called = class_called(path.stem, legend)
    return class_mentioned(path, legend) if called is None else called


def _class_of_file(
    path: Path, legend: Legend, meanings: Array | None, names: Iterable[str]
) -> int | None:
    """The class that a file's name gives all its points; None if their own `meanings` count.

    A segment keeps the codes of the cloud that it was cut from, so its name overrules them.
    """
    if (called := class_called(path.stem, legend)) is not None:
        return called
    mentioned = class_mentioned(path, legend)
    if meanings is None and mentioned is None:
        raise UcrgError(
            f"{path}: it gives its points no class (its columns are {listing(names)}). Add a "
            f"column 'class', or name the file for one of {listing(legend.names)}."
        )
    if mentioned is None or meanings is None or (meanings == NO_CLASS).all():
        return mentioned
    if (meanings != mentioned).any():
        name = legend.names[mentioned]
        raise UcrgError(
            f"{path}: its name says '{name}', but not all of its points have that code. If they "
            f"are all {name}, call it {name}_2{path.suffix} or the like. If their codes are to "
            f"count, take '{name}' out of its name."
        )
    return None


def _unknown_class(place: str, found: str, legend: Legend) -> UcrgError:
    if found.lstrip("-")[:1].isdecimal():
        known = listing(f"{name} = {listing(codes)}" for name, codes in legend.classes.items())
        remedy = f"The study has {known}. Mend it, or add the code to a class or to ignore."
    elif "\ufffd" in found:
        remedy = "The file is not UTF-8 text. Save it as UTF-8 CSV."
    else:
        remedy = suggestion(found, [*legend.names, SKIP])
    return UcrgError(f"{place}: {found[:40]!r} is not a class. {remedy}")
