"""A cloud's reference labels: required of a plot, and used only for scoring on a query cloud."""

from collections import Counter

import numpy as np

from ucrg.align.fields.layout import field_named, find_field
from ucrg.align.inputs import LabelField
from ucrg.align.noise import Noise
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import listing
from ucrg.core.legend import MAX_CLASSES
from ucrg.core.names import CLASS_FIELD, CONFIDENCE_FIELD, find
from ucrg.io.base import Chunk, PointFile

_LEAST_CORRECTED = 0.001  # The share of an earlier prediction that must differ from the labels.


class Reference:
    """Reads labels chunk by chunk, and can say at the end whether they were usable."""

    def __init__(self, file: PointFile, wanted: LabelField, noise: Noise) -> None:
        self._file, self._wanted, self._noise = file, wanted, noise
        self.field = find_label_field(file, wanted.name)
        self.class_count = len(wanted.legend)
        self._found: set[float] = set()
        self._unknown: set[float] = set()
        self._counted = False
        own = [find(name, file.fields) for name in (CLASS_FIELD, CONFIDENCE_FIELD)]
        self._earlier = own[0] if all(own) else None
        self._compared = self._differing = 0

    def labels(self, chunk: Chunk) -> Array:
        """(N,) class indices. Noise has none, whatever its code."""
        self.field = self.field or field_named(self._file, self._wanted.name, "label_field")
        codes, legend = np.ascontiguousarray(chunk.column(self.field)), self._wanted.legend
        if (noise := self._noise.mask(chunk)).any():
            codes = np.where(noise, np.nan, codes)
        labels, unknown = legend.encode(codes)
        known = [*legend.ignore, *(code for own in legend.classes.values() for code in own)]
        self._found |= unknown | {c for c in known if c not in self._found and (codes == c).any()}
        self._unknown |= unknown
        if self._earlier:
            earlier = chunk.column(self._earlier)
            compared = (labels != NO_CLASS) & (earlier != NO_CLASS)
            self._compared += int(np.count_nonzero(compared))
            self._differing += int(np.count_nonzero(compared & (earlier != codes)))
        self._counted = self._counted or bool((labels != NO_CLASS).any())
        return labels

    def require_known_codes(self) -> None:
        if self._unknown:
            raise self._file.fault(
                f"its field '{self.field}' holds the codes {listing(sorted(self._found))}, of "
                f"which the study does not know {listing(sorted(self._unknown))}. Add each to a "
                "class, or to ignore."
            )

    def require_independent(self) -> None:
        """For labels that a score or an estimate will rest on."""
        if self._is_own_prediction:
            raise self._file.fault(
                f"its field '{self.field}' holds ucrg's own prediction, as --classification "
                "leaves it, so it is no reference. Use the cloud that has the true labels."
            )

    @property
    def _is_own_prediction(self) -> bool:
        return self._differing < _LEAST_CORRECTED * self._compared

    @property
    def why_not_scored(self) -> str | None:
        if self.field is None:
            return f"it has no field '{self._wanted.name}'"
        if len(self._found) == 1:
            return f"its field '{self.field}' is constant ({listing(self._found)})"
        if self._unknown:
            return (
                f"its field '{self.field}' holds the unknown codes {listing(sorted(self._unknown))}"
            )
        if self._is_own_prediction:
            return f"its field '{self.field}' holds ucrg's own prediction"
        return None if self._counted else "it has no labelled point"


def find_label_field(file: PointFile, wanted: str) -> str | None:
    """Bare "x y z label" text needs no name for it."""
    bare = file.tables.get("", ())
    return bare[3] if len(bare) == 4 and not wanted.isdecimal() else find_field(file, wanted)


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
