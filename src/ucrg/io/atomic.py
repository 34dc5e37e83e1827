"""Outputs appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ucrg.core.errors import UcrgError


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A hidden file beside `path` that takes its name if the block succeeds, and else vanishes."""
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as out:
                yield out
                if durable:  # Else a power cut could leave the name without the contents.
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


def write_text(path: Path, text: str, durable: bool = True) -> None:
    with replacing(path, durable) as out:
        out.write(text.encode(errors="backslashreplace"))  # For a file name that is not UTF-8.
