"""`ucrg label`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session


def label(
    study: o.Study,
    points: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Ask this file's points, and answer in it.")
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="[default: 8765, or any free one]")
    ] = None,
    open: Annotated[bool, Option(help="Open the page in the browser.")] = True,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="DIR", help="For the result. [default: out, by the study]"),
    ] = None,
) -> None:
    """Answer questions in the browser, and watch the map improve."""
    sys.setswitchinterval(0.001)  # So that saving an answer seldom waits for the refit.
    with session() as terminal:

        def ready(address: str) -> None:
            terminal.say(address, "bold")
            terminal.say("Open that address. Each answer is saved at once; stop with Ctrl-C.")

        ucrg.label(study, points, port, open, out=out, progress=terminal, ready=ready)
