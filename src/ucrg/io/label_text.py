"""The text of the label files that ucrg writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ucrg.core.arrays import Array

_MOST_DECIMALS = 9
_FORMULA_MARKS = ("=", "+", "-", "@", "#", "//")


def label_file_text(
    clouds: Sequence[str] | Array,
    position: Array,
    classes: Sequence[str] | Array,
    **columns: Sequence[Any] | Array,
) -> str:
    """The CSV `cloud,x,y,z,class`, and further `columns` of text or numbers.

    Args:
        clouds: Each point's cloud, by its name from `cloud_names`.
        position: (n, 3) in the cloud's own system.
        classes: Each point's class by name, or "skip", or "".
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    def text(values: Sequence[Any] | Array) -> pa.Array:
        if np.asarray(values[:1]).dtype.kind in "iuf":
            return pa.array(values).cast(pa.string())
        distinct = pa.array(values, pa.string()).dictionary_encode()
        cells = [_as_cell(cell) for cell in distinct.dictionary.to_pylist()]
        return pa.array(cells, pa.string()).take(distinct.indices)

    header = ",".join(["cloud", "x", "y", "z", "class", *columns]) + "\n"
    if not len(position):
        return header
    axes = [own.round(decimals_of(own)) for own in np.asarray(position, np.float64).T]
    cells = map(text, [clouds, *axes, classes, *columns.values()])
    return header + "\n".join(pc.binary_join_element_wise(*cells, ",").to_pylist()) + "\n"


def decimals_of(values: Array) -> int:
    """The fewest decimals that hold all the `values`."""
    slack = 4 * np.spacing(np.abs(values))
    exact = (d for d in range(_MOST_DECIMALS) if (np.abs(values - values.round(d)) <= slack).all())
    return next(exact, _MOST_DECIMALS)


def as_written(cells: Array) -> Array:
    """Without the apostrophe that `label_file_text` puts before what looks like a formula."""
    marked = tuple(f"'{mark}" for mark in _FORMULA_MARKS)
    return np.array([cell[1:] if cell.startswith(marked) else cell for cell in cells], object)


def _as_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = f"'{text}" if text.lstrip().startswith(_FORMULA_MARKS) else text
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\r\n') else text
