"""`ucrg pick`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session

if TYPE_CHECKING:
    from ucrg.commands.pick import Picked


def pick(
    study: o.Study,
    n: Annotated[int, Option("-n", "--number", help="How many points.")] = 25,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE.csv", help="[default: the next round in labels]"),
    ] = None,
    seed: Annotated[int, Option(min=0, help="Another gives other points that are as good.")] = 0,
) -> None:
    """Write the points whose answers would help most."""
    with session() as terminal:
        picked = ucrg.pick(study, n, out, seed=seed, progress=terminal)
        terminal.say("\n".join(_standing(picked)))
        terminal.say(f"Wrote {picked.points} points to {picked.file}.", "bold")
        terminal.say(
            "Fill in its class column, with skip where you cannot tell. "
            + (
                ""
                if picked.is_listed
                else "List it in the study, as labels = [...] under [clouds]. "
            )
            + "Then pick again, or make the map with `ucrg run`."
        )


def _standing(picked: "Picked") -> list[str]:
    if not any(picked.answers.values()):
        return ["There are no answers yet."]
    counts = ", ".join(f"{name} {count:,}" for name, count in picked.answers.items())
    lines = [
        f"Answers so far: {counts}" + f"; {picked.skipped:,} skipped" * bool(picked.skipped) + "."
    ]
    return [*lines, picked.hint] if picked.hint else lines
