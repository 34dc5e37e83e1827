"""What is added to a labelled cloud."""

from dataclasses import dataclass, field

import numpy as np

from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError, require_choice
from ucrg.core.legend import Legend
from ucrg.core.names import (
    CLASS_FIELD,
    CONFIDENCE_FIELD,
    HEIGHT_FIELD,
    STANDARD_FIELD,
    find,
    one_word,
    shortened,
)
from ucrg.io.base import CHUNK, Added, Chunk
from ucrg.io.formats import CLOUD_SUFFIXES


@dataclass(frozen=True)
class Output:
    """Whether to add per-class `scores` and the `height`, and to set `classification`; and the
    `format`, if not the cloud's own. The `chunk_size` bounds memory, and changes no result.
    """

    scores: bool = False
    classification: bool = False
    format: str | None = None
    chunk_size: int = field(default=CHUNK, repr=False)
    height: bool = False

    def __post_init__(self) -> None:
        if self.suffix is not None:
            require_choice("format", self.suffix[1:], [suffix[1:] for suffix in CLOUD_SUFFIXES])
        if self.chunk_size < 1:
            raise UcrgError(f"the chunk size is {self.chunk_size}, expected 1 or more points.")

    @property
    def suffix(self) -> str | None:
        return self.format and "." + self.format.lower().lstrip(".")

    def columns(self, legend: Legend) -> list[Added]:
        return [
            Added(CLASS_FIELD),
            Added(CONFIDENCE_FIELD, fraction=True),
            *(Added(name, fraction=True) for name in self._score_fields(legend)),
            *[Added(STANDARD_FIELD)] * self.classification,
            *[Added(HEIGHT_FIELD, length=True)] * self.height,
        ]

    def values(
        self, legend: Legend, reader: CloudReader, chunk: Chunk, decision: Decision
    ) -> dict[str, Array]:
        codes = legend.decode(decision.labels)
        values = {CLASS_FIELD: codes, CONFIDENCE_FIELD: decision.confidence}
        values |= zip(self._score_fields(legend), decision.scores.T, strict=False)
        if self.height and decision.height is not None:
            values[HEIGHT_FIELD] = decision.height / np.float32(reader.scan.units.vertical)
        if self.classification:  # Noise, and a point without a prediction, keep their class.
            old = find(STANDARD_FIELD, reader.scan.file.fields)
            kept = np.nan_to_num(chunk.column(old), nan=NO_CLASS) if old else codes
            keeps = (codes == NO_CLASS) | reader.noise.mask(chunk)
            values[STANDARD_FIELD] = np.where(keeps, kept, codes).astype(np.uint8)
        return values

    def _score_fields(self, legend: Legend) -> list[str]:
        names = legend.names if self.scores else ()
        return [shortened(f"ucrg_p_{one_word(name)}", c) for c, name in enumerate(names)]
