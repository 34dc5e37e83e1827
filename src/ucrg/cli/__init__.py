"""The `ucrg` command: the only code that prints or exits. Each command imports its job when run."""

import atexit
import gc
import os
import signal
from typing import Annotated

import typer

from ucrg._version import __version__
from ucrg.cli import fusing, labelling, measuring, picking, sources, studying
from ucrg.core.heaps import limit_heaps

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(studying.demo, studying.init, studying.check),
    *(labelling.label, picking.pick),
    *(fusing.run, fusing.fit, fusing.apply),
    *(measuring.sample, measuring.assess, measuring.evaluate),
    *(studying.compare, studying.select, studying.plot),
    *(sources.train, sources.predict),
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ucrg {__version__}")
        raise typer.Exit


@app.callback()
def _ucrg(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fuse several models' segmentations of forest LiDAR into one better than any of them."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Tidy up as for Ctrl-C.
    limit_heaps(os.cpu_count() or 1)
    gc.set_threshold(50_000)  # Imports and compiling make many objects, and little garbage.
    atexit.register(gc.freeze)  # Spares the exit a last search of those for garbage.
    app(prog_name="ucrg")
