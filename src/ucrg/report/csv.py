"""Tables as CSV."""

import csv
import io

from ucrg.core.table import Cell, Table


def table_csv(table: Table) -> str:
    """With a byte-order mark, without which spreadsheets misread τ and ρ."""
    out = io.StringIO()
    csv.writer(out).writerows(
        [_as_text(cell) for cell in row] for row in (table.columns, *table.rows)
    )
    return "\ufeff" + out.getvalue()


def _as_text(cell: Cell) -> Cell:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return round(cell, 4) if isinstance(cell, float) else cell
