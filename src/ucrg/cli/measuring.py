"""`ucrg sample`, `assess` and `evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session

Map = Annotated[Path, Argument(metavar="DIR", help="A folder that `run` or `apply` wrote.")]


def sample(
    folder: Map,
    out: o.File,
    n: Annotated[int, Option("-n", help="How many points to draw.")] = 300,
    seed: Annotated[int, Option(help="Another seed gives another sample.")] = 0,
) -> None:
    """Draw random points of a finished map, to be checked by eye."""
    with session() as terminal:
        from ucrg.cli.results import show_sample
        from ucrg.jobs.finished_map import FinishedMap

        ucrg.sample(folder, n, out, seed=seed, progress=terminal)
        show_sample(terminal, out, folder, FinishedMap.open(folder).study_file)


def assess(
    folder: Map,
    checks: Annotated[list[Path], Argument(help="Files of `ucrg sample`, with answers.")],
    json: Annotated[Path | None, Option(metavar="FILE", help="Also save the result.")] = None,
    width: Annotated[
        float, Option(help="The wanted width of the mIoU's interval, from end to end.")
    ] = 5.0,
    overwrite: o.Overwrite = False,
) -> None:
    """Estimate a map's accuracy from answered checks, with 95% intervals."""
    with session(json) as terminal:
        from ucrg.report.assessment import assessed_verdict

        result = ucrg.assess(
            folder, *checks, json=json, width=width, overwrite=overwrite, progress=terminal
        )
        terminal.verdict(assessed_verdict(result))


def evaluate(
    context: Context,
    prediction: Annotated[Path, Argument(help="A labelled cloud, or a folder of them.")],
    reference: Annotated[
        Path | None, Argument(help="The truth, if it is in another file or folder.")
    ] = None,
    study: Annotated[
        Path | None, Option(help="Take the classes and label field from this.")
    ] = None,
    field: Annotated[str | None, Option(help="The predicted codes. [default: ucrg_class]")] = None,
    reference_field: Annotated[str | None, Option(help="[default: classification]")] = None,
    ignore: Annotated[
        list[int] | None, Option(help="A code that counts nowhere; repeatable.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score any labelled cloud, or a folder of them, against a reference."""
    with session() as terminal:
        from ucrg.report.tables import score_table
        from ucrg.report.verdict import counted

        given = {key: value for key, value in o.job_arguments(context).items() if key != "json"}
        score = ucrg.score(**given, progress=terminal)
        if json:
            terminal.say(score.model_dump_json())
        else:
            terminal.tables(score_table("IoU in percent", [(prediction.name, score)]))
            terminal.say(f"Scored {score.points:,} points in {counted(score.clouds, 'cloud')}.")
