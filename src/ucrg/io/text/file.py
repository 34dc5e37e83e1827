"""Delimited text: CSV, XYZ, PTS and CloudCompare's ASCII, with or without a header."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ucrg.core.names import find
from ucrg.io.base import Added, Batches, Chunk, CloudFile
from ucrg.io.records import target_names
from ucrg.io.text.dialect import EMPTY_ROW, Dialect
from ucrg.io.text.lines import Lines

_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 18, 40
_AXIS = re.compile(r"(?i)([xyz])\s*[(\[].*[)\]]")  # "X (m)"


class TextFile(CloudFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        raw, newline = self._opening_lines()
        texts = [line.decode("utf-8-sig", errors="replace").strip("\r\n") for line in raw]
        filled_rows = [i for i, text in enumerate(texts) if not re.match(EMPTY_ROW, text)]
        probe = filled_rows[len(filled_rows) // 2 :][:_SAMPLE_ROWS]
        dialect = Dialect.of([texts[i] for i in probe], newline)
        typical = [dialect.cells(texts[i]) for i in probe]
        widths = Counter(map(len, typical))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        typical = [cells for cells in typical if len(cells) == width]
        numeric = [any(dialect.is_number(cells[c]) for cells in typical) for c in range(width)]

        with_x = (i for i, text in enumerate(texts) if "x" in text.lower())
        heading = next((i for i in with_x if names_axes(header_cells(texts[i], dialect))), -1)
        below = (i for i in filled_rows if i > heading)
        first = next(
            (i for i in below if _is_data(dialect.cells(texts[i]), numeric, dialect)), None
        )
        if first is None or not any(numeric):
            raise self.fault(
                "it has no rows of numbers. Expected a point per line, with values separated by "
                "spaces, tabs, commas or semicolons, and no units or thousands separators."
            )
        self._preamble = raw[:first]
        self._missing_names = 0
        self._header_row, names = self._header(texts[:first], dialect, width)
        counts = [text for text in texts[:first] if re.fullmatch(r"\s*\d+\s*", text) and width >= 3]
        self._stated_count = int(counts[-1]) if counts else None

        bom = len(codecs.BOM_UTF8) * (first == 0 and raw[0].startswith(codecs.BOM_UTF8))
        self._lines = Lines(self, bom + sum(map(len, self._preamble)), names, dialect)
        worded = [
            not numeric[c] and any(dialect.is_word(cells[c]) for cells in typical)
            for c in range(width)
        ]
        rows = [dialect.cells(texts[i]) for i in filled_rows if i >= first and not all(numeric)]
        used = {c for cells in rows for c, cell in enumerate(cells) if dialect.is_number(cell)}
        self.text_fields = tuple(name for name, words in zip(names, worded, strict=True) if words)
        self.fields = {
            name: np.dtype("f8")
            for c, name in enumerate(names)
            if numeric[c] or (not worded[c] and (name != str(c) or c in used))
        }
        self.tables = {"": tuple(self.fields)} if self._header_row is None else {}
        if broken := [name for name in self.text_fields if find(name, "xyz")]:
            raise self.fault(
                f"column '{broken[0]}' holds {typical[0][names.index(broken[0])]!r}, expected a "
                "number with no unit or thousands separator. Save plain numbers."
            )

    def _opening_lines(self) -> tuple[list[bytes], bytes]:
        with self.path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if b"\0" in sample:
            raise self.fault("it is UTF-16 or binary, expected plain text. Save it as UTF-8.")
        lines = sample.splitlines(keepends=True)[: -1 if len(sample) == _SAMPLE_BYTES else None]
        newline = next((end for end in (b"\r\n", b"\n", b"\r") if end in sample), b"\n")
        return lines[:400], newline

    def _header(
        self, texts: list[str], dialect: Dialect, width: int
    ) -> tuple[int | None, tuple[str, ...]]:
        """Which of the lines above the data names the columns, and the names."""
        rows = {i: header_cells(text, dialect) for i, text in enumerate(texts)}
        with_axes = [i for i, cells in rows.items() if names_axes(cells)]
        fitting = [
            i
            for i, cells in rows.items()
            if len(cells) == width and 2 * sum(map(dialect.is_word, cells)) > width
        ]
        if not with_axes and not fitting:
            return None, tuple(map(str, range(width)))
        row = (with_axes or fitting)[-1]
        cells = rows[row]
        if len(cells) not in (width, width - 1) or (
            len(cells) < width and dialect.separator == " "
        ):
            raise self.fault(
                f"its header names {len(cells)} columns, but its rows have {width} values. If a "
                "name holds the separator, or commas mark both decimals and columns, save it "
                "with semicolons between the columns."
            )
        self._missing_names = width - len(cells)
        names = [bare_name(cell) or str(c) for c, cell in enumerate([*cells, ""][:width])]
        if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
            raise self.fault(f"two columns are called '{repeated[0]}'. Rename one.")
        return row, tuple(names)

    @cached_property
    def count(self) -> int:  # type: ignore[override]  # It takes a pass, so it waits until needed.
        count = self._lines.count()
        if self._stated_count not in (None, count):
            raise self.truncated(self._stated_count or 0, count)
        return count

    def _read(self, size: int) -> Iterator[Chunk]:
        return self._lines.chunks(size)

    def copy(self, out: BinaryIO, suffix: str, added: Sequence[Added], batches: Batches) -> None:
        names, dialect = self._lines.names, self._lines.dialect
        for row, line in enumerate(self._preamble):
            if row == self._header_row:
                new = [name for name in target_names(names, added).values() if name not in names]
                if line.startswith(b'"'):  # PDAL then stops at the first name without quotes.
                    new = [f'"{name}"' for name in new]
                text = "".join(dialect.separator + n for n in [""] * self._missing_names + new)
                line = line.rstrip(b"\r\n") + text.encode() + dialect.newline
            out.write(line)
        # PDAL reads a PTS file only if what follows its standard columns follows a tab.
        gap = "\t" if suffix == ".pts" and dialect.separator == " " else ""
        self._lines.copy(out, added, batches, gap)


def bare_name(name: str) -> str:
    return match[1] if (match := _AXIS.fullmatch(name)) else name


def names_axes(cells: Sequence[str]) -> bool:
    return all(find(axis, map(bare_name, cells)) for axis in "xyz")


def header_cells(text: str, dialect: Dialect) -> list[str]:
    """Of a line that may be a header behind a comment mark."""
    return dialect.cells(re.sub(r"^\s*(//|#)\s*", "", text))


def _is_data(cells: Sequence[str], numeric: Sequence[bool], dialect: Dialect) -> bool:
    """Whether a line is a point, even a faulty one, and not a title, a header or a count."""
    numbers, fits = [dialect.is_number(cell) for cell in cells], len(cells) == len(numeric)
    if sum(map(bool, cells)) == 1 < sum(numeric):
        is_count = len(cells) >= 3 and cells[0].isdecimal()
        return fits and not is_count and not any(map(dialect.is_word, cells))
    values = [cell for cell in compress(cells, numeric) if cell]
    if sum(numbers[:3]) == 3 or (fits and values and not any(map(dialect.is_word, values))):
        return True  # However many of its values are missing.
    return 2 * sum(numbers) > sum(numeric) and (fits or numbers[0])
