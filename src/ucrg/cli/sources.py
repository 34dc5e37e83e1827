"""`ucrg train` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session


def train(
    study: o.Study,
    out: o.File,
    clouds: Annotated[
        list[Path] | None,
        Argument(help="Labelled clouds. [default: the study's training and labels]"),
    ] = None,
    model: Annotated[str, Option(help="height, geometry, pointnet or kpconv.")] = "height",
    class_weight: Annotated[
        list[str] | None, Option(metavar="CLASS=WEIGHT", help="Such as ground=3; repeatable.")
    ] = None,
    field: Annotated[
        list[str] | None, Option(help="An input, such as intensity; repeatable.")
    ] = None,
    height: Annotated[bool, Option(help="Tell a network the height above ground.")] = True,
    steps: Annotated[
        int | None, Option(help="Boosting rounds [120] or a network's steps [2000].")
    ] = None,
    seed: Annotated[int, Option(help="Another seed gives another source.")] = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a source on labelled clouds."""
    try:
        pairs = (item.rpartition("=") for item in o.listed(class_weight))
        weights = {name: float(weight) for name, _, weight in pairs}
    except ValueError:
        raise BadParameter(
            "expected CLASS=WEIGHT, such as ground=3", param_hint="--class-weight"
        ) from None
    with session(out) as terminal:
        recipe = {"class_weights": weights, "fields": o.listed(field), "height": height}
        recipe |= {"steps": steps, "seed": seed}
        card = ucrg.train(
            study, clouds or (), out, model, overwrite=overwrite, progress=terminal, **recipe
        )
        points = sum(cloud.points for cloud in card.seen)
        terminal.say(f"Trained {model} on {len(card.seen)} cloud(s) of {points:,} points in all.")


@o.taking(o.WORKERS)
def predict(
    context: Context,
    model: Annotated[Path, Argument(help="A file that `ucrg train` wrote.")],
    clouds: Annotated[list[Path], Argument(help="Files, folders or globs.")],
    out: o.Folder,
    tiled: Annotated[bool, Option("--tiled", help="The clouds are adjacent tiles.")] = False,
    height_field: Annotated[str | None, Option(help="A field with height above ground.")] = None,
    unit: Annotated[
        str | None, Option(help="Such as foot or millimetre, for clouds with no CRS.")
    ] = None,
    up: Annotated[str | None, Option(help="The axis that points up, if it is not z.")] = None,
    overwrite: o.Overwrite = False,
    **_: Any,
) -> None:
    """Run a trained source, writing an .npy for each cloud."""
    with session(out) as terminal:
        from ucrg.cli.results import show_outcome

        show_outcome(terminal, ucrg.predict(**o.job_arguments(context), progress=terminal), out)
