"""How a job tells its caller what it is doing. The library itself prints nothing."""

import logging
from collections.abc import Mapping, Sequence

from ucrg.core.alignment import AlignedCloud
from ucrg.core.reading import Reading


class Progress:
    """Override the events that you want to be told of."""

    def begin(self, task: str, total: int | None = None) -> None:
        """A new stage, of `total` points or steps if that is known."""

    def advance(self, done: int) -> None:
        """That many more are done. This may be called from several threads."""

    def calibrated(self, readings: Mapping[str, Reading], plots: Sequence[AlignedCloud]) -> None:
        """The calibration clouds have been read, in this way."""

    def warn(self, message: str) -> None:
        """Something that the user should know at once. By default it is logged as a warning."""
        logging.getLogger("ucrg").warning(message)

    def failed(self, message: str) -> None:
        """A query cloud failed; the job goes on."""


SILENT = Progress()
