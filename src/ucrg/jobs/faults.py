"""Collecting faults, so that one which many files share is told once."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ucrg.core.errors import UcrgError, listing

_FIGURES = re.compile(r"(?<![\w'\"])-?\d[\d,.]*(?:, -?\d+)*")


class Faults:
    def __init__(self) -> None:
        self.errors: dict[str, UcrgError] = {}
        self._alike: dict[tuple[str, str], list[tuple[str, str]]] = {}

    @contextmanager
    def noting(self, files: Iterable[Path] = (), source: str = "") -> Iterator[None]:
        """Around work on a cloud's or a label's `files`, perhaps for one `source`."""
        try:
            yield
        except UcrgError as error:
            self.add(error, files, source)

    def add(self, error: UcrgError, files: Iterable[Path] = (), source: str = "") -> None:
        if (message := str(error)) in self.errors:
            return
        self.errors[message], wording = error, message
        names = {name for path in files for name in (str(path), path.name)}
        for name in sorted(names, key=len, reverse=True):
            wording = wording.replace(name, "<file>")
        kind = _FIGURES.sub("#", wording) if wording != message else message
        self._alike.setdefault((source, kind), []).append((message, wording))

    def grouped(self) -> list[str]:
        """Messages that differ only in their files and figures become one, the first in full."""
        return [_as_one(alike) for alike in self._alike.values()]


def _as_one(alike: list[tuple[str, str]]) -> str:
    (first, wording), *others = alike
    if not others:
        return first
    files = [message.partition(": ")[0] for message, _ in others]
    figures = ", with other figures," * any(own != wording for _, own in others)
    more = f"{len(files):,} more file{'s' * (len(files) > 1)}"
    return f"{first}\n  The same fault{figures} is in {more}: {listing(files, 12)}."
