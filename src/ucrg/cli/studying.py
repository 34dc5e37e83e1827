"""`ucrg demo`, `init`, `check`, `compare`, `select` and `plot`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session


def demo(
    out: o.Folder = Path("ucrg-demo"), overwrite: o.Overwrite = False, details: o.Details = False
) -> None:
    """Run the whole job on a simulated stand, with no download."""
    with session(out / "out", details, announce=False) as terminal:
        from ucrg.cli.results import show_outcome
        from ucrg.commands import demo

        terminal.say("This data is simulated: its scores say nothing about real forests.")
        show_outcome(terminal, demo.demo(out, overwrite=overwrite, progress=terminal), out / "out")
        terminal.say("For your own scans, begin with: ucrg init FOLDER")


def init(
    folder: Annotated[
        Path, Argument(help="Holds the scans, and a folder for the output of any model.")
    ] = Path(),
    out: Annotated[Path | None, Option("--out", "-o", help="[default: FOLDER/ucrg.toml]")] = None,
    calibration: Annotated[
        list[Path] | None, Option(help="Clouds whose labels are the truth; repeatable.")
    ] = None,
    query: Annotated[list[Path] | None, Option(help="Clouds to label; repeatable.")] = None,
    source: Annotated[
        list[Path] | None, Option(help="A folder of predictions; repeatable.")
    ] = None,
) -> None:
    """Draft a commented study from folders."""
    with session() as terminal:
        from ucrg.cli.results import show_draft

        drafted = ucrg.init(
            folder,
            out,
            calibration=calibration or (),
            query=query or (),
            sources=source or (),
            progress=terminal,
        )
        show_draft(terminal, drafted)


def check(study: o.Study, details: o.Details = False) -> None:
    """Find every fault that `run` would meet, and show how each source will be read."""
    with session(details=details) as terminal:
        from ucrg.cli.results import show_check

        show_check(terminal, found := ucrg.check(study, progress=terminal), study)
        if found.faults:
            raise Exit(1)


@o.taking(o.FUSION)
def compare(
    context: Context,
    studies: o.Studies,
    out: o.Folder,
    leave_one_plot: Annotated[bool, Option("--leave-one-plot", help="For every study.")] = False,
    methods: Annotated[
        list[str] | None, Option("--methods", "--method", metavar="A,B", help="[default: all]")
    ] = None,
    sources: Annotated[list[str] | None, Option(metavar="A,B", help="[default: all]")] = None,
    experiments: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="sweep, ablation, budgets, audit, pairs, temperature, answers, or all.",
        ),
    ] = None,
    select_shared: Annotated[
        bool,
        Option("--select-shared", help="Select the shared setting on the fixed-split studies."),
    ] = False,
    report: o.Report = True,
    overwrite: o.Overwrite = False,
    **_: Any,
) -> None:
    """Score every method side by side, with the paper's diagnostics."""
    with session(out) as terminal:
        given = o.job_arguments(context)
        for key in given.keys() & {"methods", "sources", "experiments"}:
            given[key] = o.listed(given[key])
        terminal.comparison(ucrg.compare(**given, progress=terminal))


@o.taking(o.GATE_FITTING)
def select(
    context: Context, studies: o.Studies, out: o.File, overwrite: o.Overwrite = False, **_: Any
) -> None:
    """Select one gate setting for several studies."""
    with session(out) as terminal:
        setting = ucrg.select(**o.job_arguments(context), progress=terminal)
        terminal.say(f"The least mean regret is at {setting}. Use it with --setting {out}.")


def plot(
    context: Context,
    study: o.Study,
    out: o.Folder,
    cloud: Annotated[
        str | None, Argument(help="Its path or name. [default: the first query]")
    ] = None,
    model: Annotated[Path | None, Option(help="A fitted model. [default: fit one]")] = None,
    view: Annotated[str, Option(help="xy, xz or yz, for the figure of the sources.")] = "xz",
    region: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="LEFT BOTTOM RIGHT TOP", help="What to enlarge, in metres."),
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw a cloud's reference, sources, fusion and errors."""
    with session() as terminal:
        paths = ucrg.plot(**context.params, progress=terminal)
        terminal.say("\n".join(f"Wrote {path}" for path in paths))
