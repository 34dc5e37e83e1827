"""Outputs appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ucrg.core.errors import UcrgError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file beside `path` that takes its name if the block succeeds, and else vanishes."""
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as out:
                yield out
                out.flush()
                os.fsync(out.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UcrgError(
            f"{path}: could not be written ({error.strerror or error}). "
            "Check the folder's free space and permissions, or choose another."
        ) from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as out:
        out.write(text.encode())
