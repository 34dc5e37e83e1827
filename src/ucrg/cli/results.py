"""What the main commands print: the result, the next step, and only then the evidence."""

from pathlib import Path
from typing import TYPE_CHECKING

from ucrg.cli.terminal import MOST_ROWS, Terminal, typed
from ucrg.core.errors import listing
from ucrg.evaluate.summary import Outcome, Summary
from ucrg.fusion.explanation import Explanation
from ucrg.io.paths import CLASSES_FILE
from ucrg.report import tables
from ucrg.report.verdict import counted, folder_notes, held_out_finding, run_verdict

if TYPE_CHECKING:
    from ucrg.commands.check import Check
    from ucrg.commands.init import Drafted

_FEW_ROWS = 10


def show_outcome(terminal: Terminal, outcome: Outcome, folder: Path) -> None:
    if isinstance(outcome, Summary):
        _show_map(terminal, outcome, folder)
    else:
        terminal.tables(tables.clouds_table(outcome, MOST_ROWS))
        terminal.warnings(folder_notes(outcome.older_files))


def _show_map(terminal: Terminal, summary: Summary, folder: Path) -> None:
    verdict, points = run_verdict(summary), sum(cloud.points for cloud in summary.clouds)
    clouds = counted(len(summary.clouds), "labelled cloud")
    terminal.say(f"Wrote {clouds} ({points:,} points) to {folder}.", "bold")
    terminal.say(verdict.headline, "bold")
    terminal.explain(verdict.headline)
    terminal.warnings(verdict.warnings)

    study, page, steps = Path(summary.settings["study"]), folder / "report.html", {}
    if page.exists() and page.name not in summary.older_files and "model" not in summary.settings:
        steps["See the map"] = f"open {page} in a browser"
    steps["Improve it by answering questions"] = typed("ucrg label", study)
    if verdict.next_step:
        steps["Measure it on random points"] = typed("ucrg sample", folder, "-o", "checks.csv")
    terminal.next_steps(steps)

    terminal.paragraph(verdict.evidence, *verdict.findings)
    terminal.explained(tables.shares_table(summary, f"{folder / CLASSES_FILE} has each cloud."))
    if scores := summary.scores:
        method = summary.model.method
        terminal.explained(tables.scores_table(scores.sources, scores.fusion, method))
        terminal.explained(tables.partial_scores_table(scores.partial, method))
    if summary.labels and any(summary.labels.class_points.values()):
        terminal.explained(tables.labels_table(summary.labels))
    terminal.explained(tables.clouds_table(summary, MOST_ROWS if terminal.details else _FEW_ROWS))
    terminal.matching = tables.matching_table(
        summary.readings, summary.calibration + summary.clouds
    )
    _show_method(terminal, summary.model)


def show_fit(terminal: Terminal, model: Explanation, path: Path, study: Path) -> None:
    terminal.say(f"Wrote the fitted model to {path}.", "bold")
    if model.held_out:
        terminal.say(finding := held_out_finding(model.held_out))
        terminal.explain(finding)
    terminal.warnings(model.warnings)
    terminal.next_steps({"Label the clouds": typed("ucrg apply", path, study, "-o", "out")})
    _show_method(terminal, model)


def show_draft(terminal: Terminal, drafted: "Drafted") -> None:
    study, parts = drafted.path, [f"{counted(len(drafted.query), 'cloud')} to label"]
    parts += [counted(len(drafted.calibration), "calibration plot")] * bool(drafted.calibration)
    named = f"{counted(len(drafted.sources), 'source')} ({listing(drafted.sources, 8)})"
    parts += [named] * bool(drafted.sources)
    terminal.say(headline := f"Drafted {study}: {', '.join(parts)}.", "bold")
    terminal.explain(headline)
    steps = {}
    if drafted.to_edit:
        terminal.say(
            '\nWhat these codes or columns mean cannot be known. Replace each "?":', "bold"
        )
        for number, line in drafted.to_edit.items():
            terminal.say(f"  line {number}: {line.removesuffix('  # EDIT')}")
        steps[f"Edit {counted(len(drafted.to_edit), 'line')}"] = f"open {study} in a text editor"
    run, label = typed("ucrg run", study, "-o", "out"), typed("ucrg label", study)
    if not drafted.query:
        steps |= {"List the clouds to label": 'fill in query = ["..."] under [clouds]'}
        steps |= {"Check the study": typed("ucrg check", study)}
    elif drafted.sources or drafted.calibration:
        steps |= {"Check the study": typed("ucrg check", study), "Make a first map": run}
    else:
        steps |= {"Answer questions in the browser": label, "Then make the map": run}
    terminal.next_steps(steps)
    terminal.paragraph(*drafted.notes, f"Your answers will be kept in {drafted.labels}.")


def show_check(terminal: Terminal, found: "Check", study: Path) -> None:
    run, label = typed("ucrg run", study, "-o", "out"), typed("ucrg label", study)
    if found.lacks_only_labels:
        headline = "The clouds can be read, but a map needs some labelled points first."
        steps = {"Answer questions in the browser": label, "Then make the map": run}
    elif found.faults:
        headline = f"Found {counted(len(found.faults), 'fault')}."
        steps = {"Mend that, and check again": typed("ucrg check", study)}
    elif not found.has_query:
        headline = "The study can be fitted, but `ucrg run` needs clouds to label."
        steps = {
            "List them": 'add query = ["..."] under [clouds]',
            "Or only fit": typed("ucrg fit", study, "-o", "model.json"),
        }
    else:
        headline, steps = "No faults found.", {"Make the map": run}
    terminal.say(headline, "bold")
    for fault in found.faults:
        terminal.error(fault)
    terminal.next_steps(steps)
    for table in found.tables:
        if (more := len(table.rows) - MOST_ROWS) > 0 and not terminal.details:
            note = f"Add --details for the other {more:,} rows."
            table = table.updated(rows=table.rows[:MOST_ROWS], note=note)
        terminal.explained(table)


def show_sample(terminal: Terminal, checks: Path, folder: Path, study: Path | None) -> None:
    terminal.say(f"Wrote {checks}.", "bold")
    terminal.say("Answer its rows from the top, in the browser or in a spreadsheet.")
    label = typed("ucrg label", study or "STUDY", "--points", checks)
    assess = typed("ucrg assess", folder, checks)
    terminal.next_steps({"Answer them in the browser": label, "Then measure the map": assess})


def _show_method(terminal: Terminal, model: Explanation) -> None:
    setting = "" if terminal.details or not model.setting else str(model.setting)
    reasons = (
        reason.replace(f" with {setting}", "") if setting else reason for reason in model.reasons
    )
    terminal.paragraph(f"Method: {model.method}", *(f"  {reason}" for reason in reasons))
    if terminal.details:
        terminal.explained(*tables.weights_tables(model), *filter(None, [terminal.matching]))
    else:
        terminal.say("Add --details for the weights, and how each source was read.", "dim")
