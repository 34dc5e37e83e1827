"""How a text file separates its cells and writes its numbers."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

EMPTY_ROW = r"""^(?:[\s,;|"\x1a]*$|\s*(?://|#[A-Z]?(?:[^A-Z/]|$)))"""
"""A row with nothing but separators, or a comment; not one that begins with #N/A."""


SEPARATORS = ",;\t| "

_NUMBER = {
    decimal: re.compile(rf"(?ai)[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|nan|inf)")
    for decimal, digits in {".": r"\d+\.|\d*\.?\d+", ",": r"\d*,?\d+"}.items()
}


@cache
def words_for_missing() -> list[str]:
    """What R, spreadsheets, databases and old C libraries write for a missing number."""
    from pyarrow.csv import ConvertOptions

    return [w for w in ConvertOptions().null_values if w.lower() not in ("", "nan", "-nan")]


@dataclass(frozen=True)
class Dialect:
    """A `separator` of " " stands for any run of spaces and tabs."""

    separator: str = " "
    decimal: str = "."
    newline: bytes = b"\n"

    @staticmethod
    def of(rows: Sequence[str], newline: bytes, separators: str = SEPARATORS) -> "Dialect":
        """The dialect under which `rows` are most nearly all numbers."""

        def merit(dialect: Dialect) -> tuple[float, int]:
            cells = [cell for row in rows for cell in dialect.cells(row) if cell]
            numbers = sum(not dialect.is_word(cell) for cell in cells)
            return numbers / max(len(cells), 1), numbers

        return max((Dialect(s, d, newline) for s in separators for d in ".,"), key=merit)

    def cells(self, row: str) -> list[str]:
        if self.separator == " ":
            row = " ".join(row.split())
        cells = next(csv.reader([row[:100_000]], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def is_number(self, cell: str) -> bool:
        return bool(_NUMBER[self.decimal].fullmatch(cell))

    @property
    def number_pattern(self) -> str:
        """`is_number` for Arrow."""
        return f"(?i)^{_NUMBER[self.decimal].pattern.removeprefix('(?ai)')}$"

    def is_word(self, cell: str) -> bool:
        """Whether it is neither a number nor a missing value."""
        return bool(cell) and cell not in words_for_missing() and not self.is_number(cell)

    def around_cell(self, position: int) -> str:
        """A pattern that captures what comes `before` and `after` the cell at `position`."""
        if self.separator == " ":
            lead, cell, gap = r"\s*", r'(?:"[^"]*"|\S+)', r"\s+"
        else:
            gap = f"[{self.separator}]"
            lead, cell = "", rf'(?:(?:"[^"]*")+|[^{self.separator}]*)'
        return rf"^(?P<before>{lead}(?:{cell}{gap}){{{position}}}){cell}(?P<after>.*)$"
