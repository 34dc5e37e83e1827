"""The one exception that ucrg raises on purpose, and the phrases that its messages share."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UcrgError(ValueError):
    """Input that ucrg cannot use. The message says where, what was found, and what to do."""


def listing(items: Iterable[object], limit: int = 24) -> str:
    """The items separated by commas, cut short after `limit`."""
    words = [str(item) for item in items]
    more = f" and {len(words) - limit:,} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more if words else "none"


def suggestion(wrong: str, allowed: Iterable[str]) -> str:
    """A sentence that offers the nearest allowed word or, if none is near, all of them."""
    by_lower_case = {word.lower(): word for word in allowed}
    if nearest := get_close_matches(wrong.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {listing(by_lower_case.values())}."


def require_choice(noun: str, word: object, allowed: Collection[str]) -> None:
    if word not in list(allowed):
        raise UcrgError(f"there is no {noun} '{word}'. {suggestion(str(word), allowed)}")


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around an import from an optional extra: if it is missing, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UcrgError(
            f"{purpose} needs the '{extra}' extra ({error}). In ucrg's folder, run: "
            f'pip install ".[{extra}]"'
        ) from None
