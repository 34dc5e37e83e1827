"""The class names that a source's file bears."""

import re

import numpy as np

from ucrg.align.fields.presets import parts_of
from ucrg.core.names import plain
from ucrg.io.base import PointFile

_NO_CLASS = re.compile(
    r"[xyz]|n[xyz]|normal.*|[rgb]|red|green|blue|alpha|nir|intensity|reflectance|gpstime|"
    r"entropy|margin|confidence|certainty|score|ucrg.*|.*\d\]?"
)
_EMPTY = re.compile("unlabell?ed|unclassified|ignored?|void")


def named_columns(file: PointFile) -> dict[str, str]:
    """Each field that holds a class's score, with the class's name; none, or at least two."""
    fields = [
        field
        for field, kind in file.fields.items()
        if (kind.kind == "f" or _has_prefix(field)) and not _NO_CLASS.fullmatch(plain(field))
    ]
    if len(fields) < 2 or not file.count:
        return {}
    values = dict(zip(fields, np.nan_to_num(file.sample(fields)).T, strict=True))
    fields = [f for f in fields if values[f].any() or not _EMPTY.fullmatch(plain(f))]
    fractions = [f for f in fields if 0 <= values[f].min() <= values[f].max() <= 1.001]
    total = sum((values[field] for field in fractions), np.zeros(1))
    # A sum that is not constant is KPConv's moving average, or measures such as planarity.
    is_whole = np.allclose(total[total > 0], 1, atol=0.02) and total.any()
    is_scores = is_whole or (total.max() <= 1.02 and any(map(parts_of, fractions)))
    for found in (
        [*filter(_has_prefix, fields)],
        fractions * bool(is_scores),
        [*filter(parts_of, fields)],
    ):
        if len(found) > 1:
            return {field: re.sub(r"(?i)^(?:(?:scalar|prob)[ _])+", "", field) for field in found}
    return {}


def _has_prefix(field: str) -> bool:
    return bool(re.match(r"(?i)(scalar[ _])?prob[ _].", field))
