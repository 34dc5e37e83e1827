"""Progress and results on the terminal. Names from users are printed as text, never as markup."""

import io
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence

import rich.progress
import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from ucrg.core.alignment import AlignedCloud
from ucrg.core.names import printable
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.core.table import Table
from ucrg.evaluate.comparison import Comparison
from ucrg.report import tables
from ucrg.report.terms import explanations
from ucrg.report.verdict import Verdict, comparison_verdict

MOST_ROWS = 40


def typed(command: str, *arguments: object) -> str:
    """A command line that can be pasted, whatever its paths hold."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return f"{command} {join([str(argument) for argument in arguments])}"


class Terminal(Progress):
    """With `details`, results come with the tables that only a specialist needs."""

    def __init__(self, details: bool = False) -> None:
        self.details = details
        self.matching: Table | None = None
        """How the sources were read for fitting."""
        self._explained: set[str] = set()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        self._out, self._err = Console(soft_wrap=True), Console(stderr=True, soft_wrap=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._err,
            transient=True,
            refresh_per_second=4,
            disable=not self._err.is_terminal,
        )
        self._task = self._bar.add_task("")

    def begin(self, task: str, total: int | None = None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(printable(task), total=total)
        self._bar.start()

    def advance(self, done: int) -> None:
        self._bar.advance(self._task, done)

    def calibrated(self, readings: Mapping[str, Reading], plots: Sequence[AlignedCloud]) -> None:
        self.matching = tables.matching_table(readings, plots)

    def warn(self, message: str) -> None:
        self._err.print(Text.assemble(("warning: ", "yellow"), printable(message)))

    def failed(self, message: str) -> None:
        self._err.print(Text.assemble(("skipped: ", "yellow"), printable(message)))

    def stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def say(self, text: str, style: str = "") -> None:
        self.stop()
        self._out.print(Text(printable(text), style))

    def error(self, message: str) -> None:
        self.stop()
        self._err.print(Text.assemble(("error: ", "bold red"), printable(message)))

    def tables(self, *shown: Table) -> None:
        for table in (table for table in shown if table.rows):
            self._table(table)
            self.say("")

    def _table(self, table: Table) -> None:
        drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for number, name in enumerate(table.columns):
            drawn.add_column(
                Text(printable(name)), justify="left" if table.holds_words(number) else "right"
            )
        for row in table.rows:
            drawn.add_row(*(Text(printable(table.text(cell))) for cell in row))
        self.say(table.title, "bold")
        # At its natural width: a narrow terminal may wrap lines, but no figure is cut short.
        Console(width=1000).print(drawn)
        if table.note:
            self.say(table.note, "dim")

    def explain(self, text: str) -> None:
        """Say what the terms in `text` mean, unless that has been said."""
        for sentence in explanations(text):
            if sentence not in self._explained:
                self._explained.add(sentence)
                self.say(f"  ({sentence})", "dim")

    def paragraph(self, *lines: str) -> None:
        self.say(text := "\n".join(lines))
        self.explain(text)
        self.say("")

    def explained(self, *shown: Table) -> None:
        """Tables, each with the terms in its headings."""
        for table in (table for table in shown if table.rows):
            self._table(table)
            roles = [
                str(cell)
                for row in table.rows
                for column, cell in zip(table.columns, row, strict=True)
                if column == "role"
            ]
            self.explain(" ".join([table.title, *table.columns, *roles]))
            self.say("")

    def next_steps(self, steps: Mapping[str, str]) -> None:
        """Each aim, with how to reach it."""
        width = max(map(len, steps)) + 1
        self.say("\nNext", "bold")
        self.say("".join(f"  {aim + ':':<{width}}  {how}\n" for aim, how in steps.items()))

    def comparison(self, comparison: Comparison) -> None:
        last = comparison.tables["methods"]
        others = [
            t for t in comparison.tables.values() if t is not last and len(t.rows) <= MOST_ROWS
        ]
        self.tables(*filter(None, [self.matching]), *others, last)
        self.say(f"The shared setting is {comparison.shared_setting}.")
        self.verdict(comparison_verdict(comparison))

    def verdict(self, verdict: Verdict) -> None:
        self.say(verdict.headline, "bold")
        self.say("\n".join([verdict.evidence, *verdict.findings]))
        self.explain(verdict.text)
        self.warnings(verdict.warnings)
        if verdict.next_step:
            self.say(f"Next: {verdict.next_step}")
        if verdict.tables:
            self.say("")
            self.tables(*verdict.tables)

    def warnings(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            self.say(warning, "yellow")
