"""A table that a person has typed or edited, read as text with the line of each row."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.names import find
from ucrg.io.text.dialect import EMPTY_ROW, SEPARATORS, Dialect
from ucrg.io.text.file import bare_name, header_cells, names_axes

_HEADER_LINES, _SAMPLE_ROWS = 50, 40
_EMPTY = re.compile(EMPTY_ROW)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows of points. Without a header that names x, y and z, the columns are "0", "1", ...

    Attributes:
        columns: (n,) the cells of each column.
        lines: (n,) the line on which each row begins, from 1.
    """

    path: Path
    dialect: Dialect
    columns: dict[str, pa.Array]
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
        header = header_cells(texts[first - 1], dialect) if first else []
        names = [bare_name(cell) or str(c) for c, cell in enumerate(header)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UcrgError(f"{path}: two columns are called '{repeated[0]}'. Rename one.")

        lines, rows = _rows(path, texts, _first_point(texts, first, dialect), dialect)
        del texts
        columns = _columns(rows, len(header))
        if header and (z := find("z", names)):  # Files that were joined repeat the header.
            kept = pc.not_equal(columns[names.index(z)], header[names.index(z)])
            lines, columns = lines[kept.to_numpy(False)], [own.filter(kept) for own in columns]
        named = {}
        for c, cells in enumerate(columns):
            filled_rows = np.flatnonzero(pc.not_equal(cells, "").to_numpy(False))
            if header and c >= len(header) and len(filled_rows):
                raise UcrgError(
                    f"{path}, line {lines[filled_rows[0]]}: it has {c + 1} values or more, but the "
                    f"header names {len(header)}. Put quotes around one that holds the separator."
                )
            if len(filled_rows) or any(header[c : c + 1]):
                named[names[c] if header else str(c)] = cells
        return Sheet(path, dialect, named, lines)

    def text(self, name: str) -> Array:
        """(n,) a column as str objects."""
        distinct = self.columns[name].dictionary_encode()
        return distinct.dictionary.to_numpy(False)[distinct.indices.to_numpy()]

    def numbers(self, name: str) -> Array:
        """(n,) a column as float64, with NaN for any cell that is not a number."""
        cells = self.columns[name]
        cells = pc.if_else(
            pc.match_substring_regex(cells, self.dialect.number_pattern), cells, "nan"
        )
        return pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy()


def _below_header(texts: Sequence[str]) -> tuple[int, str]:
    """The index of the line below the header, and its separator; or 0, and every separator."""
    found = [
        (number, separator)
        for number, text in enumerate(texts[:_HEADER_LINES], 1)
        for separator in SEPARATORS
        if names_axes(header_cells(text, Dialect(separator)))
    ]
    return found[0] if found else (0, SEPARATORS)


def _first_point(texts: Sequence[str], first: int, dialect: Dialect) -> int:
    """The index of the first line of points: after a count, or without a header after a title."""
    if first:
        return first + "".join(texts[first : first + 1]).strip().isdecimal()
    opening = (sum(map(dialect.is_number, dialect.cells(text))) for text in texts[:_HEADER_LINES])
    return next((index for index, numbers in enumerate(opening) if numbers > 1), 0)


def _rows(path: Path, texts: Sequence[str], first: int, dialect: Dialect) -> tuple[Array, pa.Array]:
    """The line of each row that is not empty, and its list of cells."""
    rows = pa.array(texts[first:], pa.string())
    if pc.any(pc.match_substring(rows, '"')).as_py():
        quoted = dict(_quoted_rows(path, texts, first, dialect))
        return np.array([*quoted], np.int64), pa.array([*quoted.values()], pa.list_(pa.string()))
    filled = pc.invert(pc.match_substring_regex(rows, EMPTY_ROW))
    lines, rows = np.flatnonzero(filled.to_numpy(False)) + first + 1, rows.filter(filled)
    if dialect.separator == " ":
        return lines, pc.utf8_split_whitespace(pc.utf8_trim_whitespace(rows))
    return lines, pc.split_pattern(rows, dialect.separator)


def _columns(rows: pa.Array, least: int) -> list[pa.Array]:
    """At `least` so many. A row that ends early has empty cells."""
    cells, edges = pc.utf8_trim_whitespace(rows.values), rows.offsets.to_numpy()
    starts, widths = edges[:-1], np.diff(edges)
    return [
        cells.take(pa.array(starts + c, mask=widths <= c)).fill_null("")
        for c in range(max(least, widths.max(initial=0)))
    ]


def _quoted_rows(
    path: Path, texts: Sequence[str], first: int, dialect: Dialect
) -> Iterator[tuple[int, list[str]]]:
    """A quoted cell may hold the separator, or span lines."""
    line, pending = 0, ""
    for number, text in enumerate(texts[first:], first + 1):
        if not pending and _EMPTY.match(text):
            continue
        line, pending = line if pending else number, pending + text
        if not _ends_in_quotes(pending, dialect):
            yield line, dialect.cells(pending)
            pending = ""
    if pending:
        raise UcrgError(f"{path}, line {line}: a quote is opened and never closed. Remove it.")


def _ends_in_quotes(text: str, dialect: Dialect) -> bool:
    if not text.count('"') % 2:
        return False
    rows = csv.reader([text[:100_000], "next"], delimiter=dialect.separator, skipinitialspace=True)
    return len(list(rows)) == 1
