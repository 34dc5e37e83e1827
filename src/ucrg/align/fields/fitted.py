"""A source's files must keep the columns that it was fitted on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ucrg.align.fields.layout import PREDICTIONS, Layout, find_field
from ucrg.core.errors import UcrgError, listing
from ucrg.core.names import find
from ucrg.core.reading import Reading
from ucrg.io.base import PointFile


def fields_to_keep(layout: Layout) -> tuple[str, ...]:
    """Those that are read, and the one that marks points without a prediction."""
    return tuple(dict.fromkeys([*layout.fields, *layout.vote_fields[:1]]))


def require_fields(layout: Layout, fitted: Sequence[str]) -> None:
    if (lost := _lost(layout.file, fitted)) and not _is_another_format(layout, fitted):
        raise layout.file.fault(f"it {_lacks(lost)} Save all its files with the same columns.")


@contextmanager
def naming_lost_columns(file: PointFile, fitted: Reading | None) -> Iterator[None]:
    """Around finding the layout of `file`: add what it has lost to any fault."""
    try:
        yield
    except UcrgError as error:
        if fitted and (lost := _lost(file, fitted.fields or ())):
            raise UcrgError(f"{error} It {_lacks(lost)}") from None
        raise


def _lost(file: PointFile, fitted: Sequence[str]) -> list[str]:
    absent = (name for name in fitted if name not in file.fields)
    return [name for name in absent if name.isdecimal() or not find_field(file, name)]


def _lacks(lost: Sequence[str]) -> str:
    names = "column" + "s" * (len(lost) > 1) + " " + listing(f"'{name}'" for name in lost)
    return f"lacks the {names}, which this source has in a calibration plot."


def _is_another_format(layout: Layout, fitted: Sequence[str]) -> bool:
    """Whether the same columns have other names, as those of an array and of a PLY file do."""
    new = [name for name in layout.fields if not find(name, fitted)]
    if not new or len(fields_to_keep(layout)) < len(fitted):
        return False
    if all(map(_is_position, [*fitted, *new])) and layout.columns and len(new) == 1:
        # An ignored class's empty column does not make up for one that is gone.
        return not layout.file.count or bool(np.nan_to_num(layout.file.sample(new)).any())
    by_position = all(map(_is_position, fitted)) or all(map(_is_position, new))
    return by_position or all(find(name, PREDICTIONS) for name in (*fitted[:1], *new))


def _is_position(name: str) -> bool:
    """Such as 0, p0 or probs[0]."""
    return bool(re.search(r"\d\]?$", name))
