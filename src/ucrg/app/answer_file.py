"""A label file that the page writes to. Every change is whole and on disk when it returns."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Literal

import numpy as np
from filelock import FileLock

from ucrg.align.answers import cloud_names, match_answers
from ucrg.align.cloud_names import CloudLookup
from ucrg.app.surroundings import DECIMALS
from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError
from ucrg.core.names import plain
from ucrg.engine.ledger import digest
from ucrg.io.atomic import replacing
from ucrg.io.label_text import label_file_text
from ucrg.io.labels import LabelFile, read_label_file
from ucrg.io.text.dialect import Dialect
from ucrg.io.text.file import bare_name, header_cells, names_axes
from ucrg.io.text.sheet import Sheet
from ucrg.study.study import Study

Answer = int | Literal["skip"] | None
"""A class's index, "cannot tell", or no answer."""


@dataclass(frozen=True)
class Place:
    """A point, by its cloud's index and its coordinates in that cloud's own system."""

    cloud: int
    position: tuple[float, float, float]


@dataclass(frozen=True)
class Row:
    place: Place
    answer: Answer
    line: int


class AnswerFile:
    """The file is read again whenever it has changed, so edits by others are never overwritten.

    Args:
        locks: A folder in which servers of the same study take turns.
        given: Whether it is the user's list of points. Then only its `class` cells ever change.
    """

    def __init__(self, path: Path, study: Study, locks: Path, given: bool = False) -> None:
        self.path, self.given, self._study = path, given, study
        self._clouds = study.answer_clouds()
        paths = [cloud.path for cloud in self._clouds]
        self._names, self._lookup = cloud_names(paths), CloudLookup(paths)
        self._threads = Lock()
        self._processes = FileLock(locks / f"{digest(path.resolve())}.lock", timeout=10)
        self._cloud_of: dict[tuple[float, ...], int] = {}
        self._rows_at: Callable[[bytes], list[Row]] = lru_cache(1)(self._read)
        if given:
            self._label_file()
        if contents := self._contents():  # Refuse now a file that could not take an answer.
            self._layout(contents)

    @property
    def rows(self) -> list[Row]:
        with self._threads:
            return self._rows_at(self._contents())

    @property
    def answers(self) -> dict[Place, Answer]:
        """Each point, in the file's order, with the last answer that it has."""
        rows = self.rows
        found: dict[Place, Answer] = dict.fromkeys(row.place for row in rows)
        return found | {row.place: row.answer for row in rows if row.answer is not None}

    @property
    def is_check_sample(self) -> bool:
        return "check" in self._label_file().columns

    def record(self, answers: Sequence[tuple[Place, Answer]]) -> list[Answer]:
        """Save these, and return what each point had before. To repeat it changes nothing."""
        try:
            with self._threads, self._processes:
                contents = self._contents()
                rows = self._rows_at(contents)
                self._save(self._edited(contents, rows, dict(answers)))
        except OSError as error:
            raise UcrgError(
                f"{self.path}: could not be written ({error.strerror or error}). Check the disk's "
                "free space, and close the file in any other program."
            ) from None
        before = {row.place: row.answer for row in rows if row.answer is not None}
        return [before.get(place) for place, _ in answers]

    def _contents(self) -> bytes:
        return self.path.read_bytes() if self.given or self.path.exists() else b""

    def _label_file(self) -> LabelFile:
        return read_label_file(self.path, self._study.legend, self._study.file.clouds.label_field)

    def _read(self, contents: bytes) -> list[Row]:
        if not contents:
            return []
        file = self._label_file()
        positions = file.position.round(DECIMALS).tolist()
        places = zip(self._clouds_of(file), map(tuple, positions), strict=True)
        answers: list[Answer] = [
            "skip" if skipped else None if c == NO_CLASS else c
            for skipped, c in zip(file.skipped, file.classes.tolist(), strict=True)
        ]
        rows = zip(places, answers, file.lines.tolist(), strict=True)
        return [Row(Place(*place), answer, line) for place, answer, line in rows]

    def _clouds_of(self, file: LabelFile) -> list[int]:
        """By name where that settles it, and else by looking for the points, once."""
        every = [*range(len(self._clouds))]
        meant = {name: self._lookup.called(name) if name else every for name in {*file.cloud}}
        named = [meant[name][0] if len(meant[name]) == 1 else None for name in file.cloud]
        keys = [*map(tuple, file.position.tolist())]
        new = [c is None and key not in self._cloud_of for c, key in zip(named, keys, strict=True)]
        if any(new):
            none = np.full(len(file), NO_CLASS, np.uint8)
            sought = replace(file, classes=none, skipped=np.array(new))
            found = match_answers([sought], self._clouds, tiled=self._study.file.clouds.tiled)
            for row in np.flatnonzero(new):
                nearest = np.abs(found.position - file.position[row]).sum(axis=1).argmin()
                self._cloud_of[keys[row]] = int(found.cloud[nearest])
        return [self._cloud_of[key] if c is None else c for c, key in zip(named, keys, strict=True)]

    def _layout(self, contents: bytes) -> tuple[list[str], Dialect, list[str]]:
        """The file's lines, how they are written, and the names of its columns."""
        lines = _lines(contents) or [label_file_text([], np.empty((0, 3)), [])]
        dialect = Sheet.read(self.path).dialect if contents else Dialect(",")
        headers = (header_cells(line.lstrip("\ufeff"), dialect) for line in lines)
        names = [plain(bare_name(cell)) for cell in next(filter(names_axes, headers), [])]
        if "class" not in names:
            raise UcrgError(
                f"{self.path}: it has no column 'class' for the answers. Give it a header such as "
                "cloud,x,y,z,class, as `ucrg pick` and `ucrg sample` do."
            )
        return lines, dialect, names

    def _edited(self, contents: bytes, rows: Sequence[Row], answers: dict[Place, Answer]) -> str:
        lines, dialect, columns = self._layout(contents)
        for row in (row for row in rows if row.place in answers):
            first = last = row.line - 1
            while "".join(lines[first : last + 1]).count('"') % 2 and last + 1 < len(lines):
                last += 1  # A quoted note may span lines.
            text, answer = "".join(lines[first : last + 1]), answers[row.place]
            edited = _with_cell(text, columns.index("class"), self._word(answer), dialect)
            lines[first : last + 1] = [""] * (last + 1 - first)
            lines[first] = edited if answer is not None or self.given else ""

        newline, listed = lines[0].removeprefix(lines[0].rstrip("\r\n")), {r.place for r in rows}
        for place, answer in answers.items():
            if answer is not None and place not in listed:
                numbers = (repr(value).replace(".", dialect.decimal) for value in place.position)
                cells = dict(zip("xyz", map(_quoted, numbers), strict=True))
                cells |= {"cloud": _quoted(self._names[place.cloud]), "class": self._word(answer)}
                unfinished = not next(filter(None, reversed(lines))).endswith(("\r", "\n"))
                line = dialect.separator.join(cells.get(name, "") for name in columns)
                lines.append((newline or "\n") * unfinished + line + (newline or "\n"))
        return "".join(lines)

    def _word(self, answer: Answer) -> str:
        if not isinstance(answer, int):
            return answer or ""
        return _quoted(self._study.legend.names[answer])

    def _save(self, text: str) -> None:
        path = self.path.resolve()
        with replacing(path) as out:
            out.write(text.encode(errors="surrogateescape"))
        if os.name == "posix":  # Or a power cut could bring the older file back.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _lines(contents: bytes) -> list[str]:
    """With their endings, and any bytes that are not UTF-8."""
    return [line.decode(errors="surrogateescape") for line in contents.splitlines(keepends=True)]


def _quoted(text: str) -> str:
    """Safe under any separator. The apostrophe keeps a spreadsheet from running a formula."""
    text = f"'{text}" if re.match(r"[=+@#]|//|-(?![\d.,e-]+$)", text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[\s,;|"]', text) else text


def _with_cell(row: str, position: int, cell: str, dialect: Dialect) -> str:
    """A row of text with one cell replaced. A short row gets the separators that it lacks."""
    body = row.rstrip("\r\n")
    missing = position + 1 - len(dialect.cells(body))
    padding = (' ""' if dialect.separator == " " else dialect.separator) * missing
    found = re.match(dialect.around_cell(position), body + padding, re.DOTALL)
    assert found
    cell = cell or '""' * (dialect.separator == " ")
    return found["before"] + cell + found["after"] + row[len(body) :]
