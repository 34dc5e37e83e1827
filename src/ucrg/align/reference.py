"""Label codes."""

from collections import Counter

import numpy as np

from ucrg.core.legend import MAX_CLASSES
from ucrg.io.base import PointFile


def count_codes(file: PointFile, field: str) -> Counter[int] | None:
    """The points with each code in `field`, NaN aside; None if it does not hold class codes."""
    codes: Counter[int] = Counter()
    for chunk in file.chunks():
        column = chunk.column(field)
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) > MAX_CLASSES or not all(float(value).is_integer() for value in values):
            return None
        codes.update(dict(zip(map(int, values), counts.tolist(), strict=True)))
    return codes if len(codes) <= MAX_CLASSES else None
