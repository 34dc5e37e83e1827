"""How every command ends: with its results, or with a message and a non-zero status."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

if TYPE_CHECKING:
    from ucrg.cli.terminal import Terminal


@contextmanager
def session(
    written: Path | None = None, details: bool = False, announce: bool = True
) -> Iterator["Terminal"]:
    """Unless the command names what was `written` itself, `announce` that at the end."""
    from ucrg.cli.compiling import compiling_ahead
    from ucrg.cli.results import show_outcome
    from ucrg.cli.terminal import Terminal
    from ucrg.core.errors import UcrgError
    from ucrg.evaluate.summary import CloudsFailedError

    terminal = Terminal(details)
    try:
        with compiling_ahead():
            yield terminal
    except UcrgError as error:
        if isinstance(error, CloudsFailedError) and error.outcome.clouds and written:
            show_outcome(terminal, error.outcome, written)
        terminal.error(str(error))
        raise Exit(1) from None
    except (OSError, MemoryError) as error:
        terminal.error(f"{str(error) or 'out of memory'}. Check the path, the disk and the memory.")
        raise Exit(1) from None
    except KeyboardInterrupt:
        terminal.error("stopped. Finished work is kept: run the same command to go on.")
        raise Exit(130) from None
    else:
        if written and announce:
            terminal.say(f"Wrote {written}")
    finally:
        terminal.stop()
