"""A result laid out in rows and columns, for the terminal, CSV and the report alike."""

from ucrg.core.record import Record

Cell = str | int | float | None


class Table(Record):
    """The first `keys` columns say what a row is; None is a value that does not exist."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    keys: int = 1
    note: str = ""
    decimals: int = 2

    def holds_words(self, column: int) -> bool:
        """Whether a column reads better set to the left."""
        return column < self.keys or all(
            row[column] is None
            or (isinstance(row[column], str) and any(map(str.isalpha, str(row[column]))))
            for row in self.rows
        )

    def text(self, cell: Cell) -> str:
        if isinstance(cell, float):
            return f"{round(cell, self.decimals) + 0.0:.{self.decimals}f}"
        return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell
