"""Advice for a path that does not exist."""

import glob
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path


def nearest_name(path: Path) -> str:
    """A sentence that offers the existing name most like the first missing part of `path`."""
    missing = next((part for part in (*reversed(path.parents), path) if not part.exists()), None)
    if missing and not glob.has_magic(missing.name):
        with suppress(OSError):
            names = {other.name.casefold(): other.name for other in missing.parent.iterdir()}
            if nearest := get_close_matches(missing.name.casefold(), names, n=1):
                return f"Did you mean '{names[nearest[0]]}' for '{missing.name}'?"
    return "Check the path."
