"""Progress and results on the terminal. Names from users are printed as text, never as markup."""

import io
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
from ucrg.evaluate.summary import Outcome, Summary
from ucrg.fusion.explanation import Explanation
from ucrg.report import tables
from ucrg.report.verdict import Verdict, comparison_verdict, folder_notes, run_verdict

_MOST_ROWS = 40


class Terminal(Progress):
    def __init__(self) -> None:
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
        self.tables(tables.matching_table(readings, plots))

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
            self.say("")

    def model(self, model: Explanation) -> None:
        self.say("\n".join([f"Method: {model.method}", *(f"  {r}" for r in model.reasons), ""]))
        self.tables(*tables.weights_tables(model))

    def outcome(self, outcome: Outcome) -> None:
        clouds = tables.clouds_table(outcome, _MOST_ROWS)
        if not isinstance(outcome, Summary):
            self.tables(clouds)
            self.warnings(folder_notes(outcome.older_files))
            return
        self.model(outcome.model)
        if outcome.labels:
            self.tables(tables.labels_table(outcome.labels))
        self.tables(clouds)
        if scores := outcome.scores:
            self.tables(tables.scores_table(scores.sources, scores.fusion, outcome.model.method))
            self.tables(tables.partial_scores_table(scores.partial, outcome.model.method))
        self.verdict(run_verdict(outcome))

    def comparison(self, comparison: Comparison) -> None:
        last = comparison.tables["methods"]
        others = [
            t for t in comparison.tables.values() if t is not last and len(t.rows) <= _MOST_ROWS
        ]
        self.tables(*others, last)
        self.say(f"The shared setting is {comparison.shared_setting}.")
        self.verdict(comparison_verdict(comparison))

    def verdict(self, verdict: Verdict) -> None:
        self.tables(*verdict.tables)
        self.say(verdict.headline, "bold")
        self.say("\n".join([verdict.evidence, *verdict.findings]))
        self.warnings(verdict.warnings)
        if verdict.next_step:
            self.say(f"Next: {verdict.next_step}")

    def warnings(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            self.say(warning, "yellow")
