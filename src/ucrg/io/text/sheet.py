"""A table that a person has typed or edited, read as text with the line of each row."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.io.text.dialect import EMPTY_ROW, SEPARATORS, Dialect
from ucrg.io.text.file import bare_name, header_cells, names_axes

_HEADER_LINES, _SAMPLE_ROWS = 50, 40
_EMPTY = re.compile(EMPTY_ROW)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows of points. Without a header that names x, y and z, the columns are "0", "1", ...

    Attributes:
        columns: (n,) the cells of each column, as str objects.
        lines: (n,) the line on which each row begins, from 1.
    """

    path: Path
    dialect: Dialect
    columns: dict[str, Array]
    lines: Array

    @staticmethod
    def read(path: Path) -> "Sheet":
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                texts = file.readlines()
        except OSError as error:
            raise UcrgError(
                f"{path}: cannot be opened ({error.strerror}). Check the path."
            ) from None
        if any("\0" in text for text in texts[:_HEADER_LINES]):
            raise UcrgError(f"{path}: it is UTF-16 or binary, expected text. Save it as UTF-8 CSV.")
        first, separators = _below_header(texts)
        filled = [text for text in texts[first : first + 400] if not _EMPTY.match(text)]
        dialect = Dialect.of(filled[len(filled) // 2 :][:_SAMPLE_ROWS], b"\n", separators)
        if first:
            header = header_cells(texts[first - 1], dialect)
            rows = [row for row in _rows(path, texts, first, dialect) if row[1] != header]
        else:
            rows = list(_rows(path, texts, 0, dialect))
            points = (i for i, row in enumerate(rows) if sum(map(dialect.is_number, row[1])) > 1)
            rows = rows[next(points, 0) :]  # What is above them is a title, or a count.
            header = [""] * max((len(cells) for _, cells in rows), default=0)
        names = [bare_name(cell) or str(c) for c, cell in enumerate(header)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UcrgError(f"{path}: two columns are called '{repeated[0]}'. Rename one.")
        cells = np.full((len(rows), len(names)), "", object)
        for (line, row), own in zip(rows, cells, strict=True):
            if any(row[len(names) :]):
                raise UcrgError(
                    f"{path}, line {line}: it has {len(row)} values, but the header names "
                    f"{len(names)} columns. Put quotes around a value that holds the separator."
                )
            own[: len(row)] = row[: len(names)]
        used = (c for c in range(len(names)) if header[c] or cells[:, c].any())
        lines = np.array([line for line, _ in rows], np.int64)
        return Sheet(path, dialect, {names[c]: cells[:, c] for c in used}, lines)

    def numbers(self, name: str) -> Array:
        """(n,) a column as float64, with NaN for any cell that is not a number."""
        is_number, cells = self.dialect.is_number, self.columns[name]
        return np.array([float(c.replace(",", ".")) if is_number(c) else np.nan for c in cells])


def _below_header(texts: Sequence[str]) -> tuple[int, str]:
    """The index of the line below the header, and its separator; or 0, and every separator."""
    found = [
        (number, separator)
        for number, text in enumerate(texts[:_HEADER_LINES], 1)
        for separator in SEPARATORS
        if names_axes(header_cells(text, Dialect(separator)))
    ]
    return found[0] if found else (0, SEPARATORS)


def _rows(
    path: Path, texts: Sequence[str], first: int, dialect: Dialect
) -> Iterator[tuple[int, list[str]]]:
    """The line and the cells of each row that is not empty. A quoted cell may span lines."""
    line, pending = 0, ""
    for number, text in enumerate(texts[first:], first + 1):
        if not pending and _EMPTY.match(text):
            continue
        line, pending = line if pending else number, pending + text
        if '"' not in pending and dialect.separator != " ":
            cells = [cell.strip() for cell in pending.split(dialect.separator)]
        elif _ends_in_quotes(pending, dialect):
            continue
        else:
            cells = dialect.cells(pending)
        yield line, cells
        pending = ""
    if pending:
        raise UcrgError(f"{path}, line {line}: a quote is opened and never closed. Remove it.")


def _ends_in_quotes(text: str, dialect: Dialect) -> bool:
    if not text.count('"') % 2:
        return False
    rows = csv.reader([text[:100_000], "next"], delimiter=dialect.separator, skipinitialspace=True)
    return len(list(rows)) == 1
