"""The class, confidence and scores that a method gives each point."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, put_rows
from ucrg.core.errors import UcrgError


@dataclass(frozen=True, eq=False)
class Decision:
    """The fused prediction for N points.

    Attributes:
        labels: (N,) uint8 class indices; `NO_CLASS` where every source abstains.
        confidence: (N,) float32 from 0 to 1: the chosen class's share of the fused scores.
        scores: (N, K) float32 fused scores, scaled so that a row sums to 1 (0 with no prediction).
        unfamiliar: For `auto`, (N,) whether the surroundings are unlike the calibration's.
        height: In a job that writes it, (N,) metres above ground; NaN for noise.
        classes: The K class names, in a decision that a `Model` or an `AnswerLoop` made.
        class_codes: The label codes of each class, if those were stated.
    """

    labels: Array
    confidence: Array
    scores: Array
    unfamiliar: Array | None = None
    height: Array | None = None
    classes: tuple[str, ...] | None = field(default=None, init=False)
    class_codes: tuple[tuple[int, ...], ...] | None = field(default=None, init=False)

    def named(
        self, classes: tuple[str, ...], codes: tuple[tuple[int, ...], ...] | None
    ) -> "Decision":
        """The same arrays, with what their class indices stand for."""
        named = replace(self)
        vars(named).update(classes=classes, class_codes=codes)
        return named

    @property
    def names(self) -> Array:
        """(N,) each point's class name; an empty one where every source abstains."""
        names = self.classes or tuple(map(str, range(self.scores.shape[1])))
        return np.array([*names, ""], object).take(self.labels, mode="clip")

    @property
    def codes(self) -> Array:
        """(N,) uint8, the first label code of each point's class; `NO_CLASS` stays."""
        if self.class_codes is None:
            raise UcrgError(
                'these classes have no label codes. Fit with classes={"ground": 2, ...}, or use '
                "labels, which are class indices."
            )
        firsts = [*(own[0] for own in self.class_codes), NO_CLASS]
        return np.array(firsts, np.uint8).take(self.labels, mode="clip")

    @staticmethod
    def of_scores(scores: Array) -> "Decision":
        labels = np.where(scores.any(axis=1), scores.argmax(axis=1), NO_CLASS).astype(np.uint8)
        return Decision(labels, scores.max(axis=1), scores)

    @property
    def columns(self) -> dict[str, Array]:
        """Those of its attributes that have a row for each point."""
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    @staticmethod
    def empty(count: int, like: "Decision") -> "Decision":
        return like._with_each(lambda own: np.zeros((count, *own.shape[1:]), own.dtype))

    def take(self, rows: Array) -> "Decision":
        return self._with_each(lambda own: own.take(rows, axis=0))

    def _with_each(self, change: Callable[[Array], Array]) -> "Decision":
        return Decision(**{name: change(own) for name, own in self.columns.items()})

    def put(self, rows: Array, other: "Decision") -> None:
        for name, own in other.columns.items():
            put_rows(getattr(self, name), rows, own)
