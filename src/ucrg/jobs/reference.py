"""A cloud's reference labels: required of a plot, and used only for scoring on a query cloud."""

import numpy as np

from ucrg.align.layout import field_named
from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.errors import listing
from ucrg.core.metrics import ConfidenceBins
from ucrg.core.names import find
from ucrg.evaluate.summary import Evaluation
from ucrg.io.base import Chunk
from ucrg.jobs.output import CLASS_FIELD, CONFIDENCE_FIELD
from ucrg.study.study import Study

_LEAST_CORRECTED = 0.001  # The share of an earlier prediction that must differ from the labels.


class Reference:
    """Reads labels chunk by chunk, and can say at the end whether they were usable."""

    def __init__(self, study: Study, scan: Scan) -> None:
        self._study, self._scan = study, scan
        self.field = study.label_field(scan)
        self.noise = Noise(scan.file, study.legend.noise_codes)
        self._found: set[float] = set()
        self._unknown: set[float] = set()
        self._counted = False
        own = [find(name, scan.file.fields) for name in (CLASS_FIELD, CONFIDENCE_FIELD)]
        self._earlier = own[0] if all(own) else None
        self._compared = self._differing = 0

    def labels(self, chunk: Chunk) -> Array:
        """(N,) class indices. Noise has none, whatever its code."""
        self.field = self.field or field_named(
            self._scan.file, self._study.file.clouds.label_field, "label_field"
        )
        codes, legend = np.ascontiguousarray(chunk.column(self.field)), self._study.legend
        if (noise := self.noise.mask(chunk)).any():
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
            raise self._scan.file.fault(
                f"its field '{self.field}' holds the codes {listing(sorted(self._found))}, of "
                f"which the study does not know {listing(sorted(self._unknown))}. Add each to a "
                "class, or to ignore."
            )

    def require_independent(self) -> None:
        """For labels that a score or an estimate will rest on."""
        if self._is_own_prediction:
            raise self._scan.file.fault(
                f"its field '{self.field}' holds ucrg's own prediction, as --classification "
                "leaves it, so it is no reference. Use the cloud that has the true labels."
            )

    @property
    def _is_own_prediction(self) -> bool:
        return self._differing < _LEAST_CORRECTED * self._compared

    @property
    def why_not_scored(self) -> str | None:
        if self.field is None:
            return f"it has no field '{self._study.file.clouds.label_field}'"
        if len(self._found) == 1:
            return f"its field '{self.field}' is constant ({listing(self._found)})"
        if self._unknown:
            return (
                f"its field '{self.field}' holds the unknown codes {listing(sorted(self._unknown))}"
            )
        if self._is_own_prediction:
            return f"its field '{self.field}' holds ucrg's own prediction"
        return None if self._counted else "it has no labelled point"


class Evaluator:
    """Adds up how a cloud's decisions, and its sources' own votes, compare with its labels."""

    def __init__(self, classes: tuple[str, ...], sources: tuple[str, ...]) -> None:
        self._classes, self._sources = classes, sources
        self._counts = np.zeros((1 + len(sources), len(classes), len(classes) + 1), np.int64)
        self._bins = ConfidenceBins()

    def add(self, truth: Array, labels: Array, confidence: Array, votes: Array) -> None:
        for counts, predicted in zip(self._counts, (labels, *votes), strict=True):
            counts += Confusion.count(truth, predicted, len(self._classes)).counts
        self._bins += ConfidenceBins.count(truth, labels, confidence)

    def scores(self) -> Evaluation:
        fusion, *alone = map(Confusion, self._counts)
        sources = dict(zip(self._sources, alone, strict=True))
        return Evaluation.of(fusion, sources, self._bins, self._classes)
