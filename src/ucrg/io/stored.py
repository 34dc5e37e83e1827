"""Loading ucrg's own files. They hold names and numbers only, so loading one runs no code."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from ucrg._version import __version__
from ucrg.core.errors import UcrgError
from ucrg.core.record import Record, problems

Stored = TypeVar("Stored", bound=Record)


def load_record(kind: type[Stored], path: Path, remedy: str, text: str | None = None) -> Stored:
    """The JSON in `path`, or the `text` taken from it, if it has `kind`'s format and version."""
    try:
        content = json.loads(path.read_bytes() if text is None else text)
    except OSError as error:
        raise UcrgError(f"{path}: cannot be opened ({error.strerror}). {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise UcrgError(f"{path}: not a whole JSON file ({error}). {remedy}") from None
    if "format" in kind.model_fields:
        name, version = (kind.model_fields[key].default for key in ("format", "format_version"))
        if not isinstance(content, dict) or content.get("format") != name:
            raise UcrgError(f"{path}: not a {name} file. {remedy}")
        if content.get("format_version") not in range(1, version + 1):
            raise UcrgError(
                f"{path}: it has format version {content.get('format_version')}, and ucrg "
                f"{__version__} reads versions up to {version}. Upgrade ucrg."
            )
        content["format_version"] = version  # Version 2 only adds keys, which have defaults.
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise UcrgError(f"{path}: damaged. {problems(error, kind)}\n{remedy}") from None
