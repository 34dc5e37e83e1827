"""The one batch of points that travels from reading to deciding. It never holds labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, frozen, has_position
from ucrg.core.errors import UcrgError
from ucrg.core.kernels import kernel, map_spans

_SCORES, _FIELD = "scores of ", "field "


@dataclass(frozen=True, eq=False)
class Points:
    """N points with their sources' aligned outputs (Eq. 1 and 2), and what else is known of them.

    Attributes:
        sources: The M names.
        scores: One (N, K) float32 array per source. A row is in proportion to the source's
            probabilities; an all-zero or NaN row means that the source abstains there.
        xyz: (N, 3) coordinates in metres, where known.
        height: (N,) metres above ground, where known.
        fields: (N,) float32 fields of the cloud by name, such as intensity.
        counts: If they were thinned, (N,) int32: how many of the cloud's points each stands for.
    """

    sources: tuple[str, ...] = ()
    scores: tuple[Array, ...] = ()
    xyz: Array | None = None
    height: Array | None = None
    fields: Mapping[str, Array] = field(default_factory=dict)
    counts: Array | None = None

    def __post_init__(self) -> None:
        arrays = tuple(frozen(np.ascontiguousarray(q, np.float32)) for q in self.scores)
        object.__setattr__(self, "scores", arrays)

    def __len__(self) -> int:
        return len(self.scores[0] if self.scores else self.coordinates)

    @property
    def class_count(self) -> int:
        return self.scores[0].shape[1]

    @property
    def coordinates(self) -> Array:
        """`xyz`, for a method that cannot do without."""
        if self.xyz is None:
            raise UcrgError("this model uses where points are. Pass their coordinates as xyz.")
        return self.xyz

    @property
    def columns(self) -> dict[str, Array]:
        """Every array under a name of its own."""
        columns = {_SCORES + n: own for n, own in zip(self.sources, self.scores, strict=True)}
        columns |= {_FIELD + name: own for name, own in self.fields.items()}
        known = {"xyz": self.xyz, "height": self.height, "counts": self.counts}
        return columns | {name: own for name, own in known.items() if own is not None}

    @staticmethod
    def of_columns(columns: Mapping[str, Array]) -> "Points":
        scores, fields = (
            {n.removeprefix(prefix): own for n, own in columns.items() if n.startswith(prefix)}
            for prefix in (_SCORES, _FIELD)
        )
        xyz, height = columns.get("xyz"), columns.get("height")
        return Points(
            tuple(scores), tuple(scores.values()), xyz, height, fields, columns.get("counts")
        )

    def point_counts(self) -> Array:
        return np.ones(len(self), np.int32) if self.counts is None else self.counts

    @cached_property
    def votes(self) -> Array:
        """(M, N) each source's own prediction (Eq. 4), or `NO_CLASS` where it abstains."""
        votes = np.empty((len(self.sources), len(self)), np.uint8)

        def vote(start: int, stop: int) -> None:
            for source, scores, own in zip(self.sources, self.scores, votes, strict=True):
                if not _vote(scores[start:stop], own[start:stop]):
                    raise UcrgError(
                        f"source '{source}' holds negative or infinite scores, where it was "
                        "fitted on probabilities. Pass the same kind of score as at fitting."
                    )

        map_spans(vote, len(self))
        return votes

    @cached_property
    def coverage(self) -> tuple[Array, Array]:
        """The (P, M) distinct sets of sources that are present, and (N,) each point's set."""
        sets = np.ones((1, 0), bool)
        set_of = np.zeros(len(self), np.int32)
        for votes in self.votes:  # Each source splits every set in two; the empty halves go.
            halves = 2 * set_of + (votes != NO_CLASS)
            used = np.bincount(halves, minlength=2 * len(sets)) > 0
            sets = np.column_stack([sets.repeat(2, axis=0), np.tile([False, True], len(sets))])
            sets, set_of = sets[used], (np.cumsum(used, dtype=np.int32) - 1)[halves]
        return sets, set_of

    def probabilities(self) -> Array:
        """(N, M, K) float32 rows that sum to 1, or to 0 where a source abstains."""
        out = np.empty((len(self), len(self.sources), self.class_count), np.float32)

        def scale(start: int, stop: int) -> None:
            for s, (scores, votes) in enumerate(zip(self.scores, all_votes, strict=True)):
                _scale(scores[start:stop], votes[start:stop], out[start:stop], s)

        all_votes = self.votes
        map_spans(scale, len(self))
        return out

    def take(self, rows: Array | slice) -> "Points":
        """The points at `rows`: indices or a slice."""

        def of(array: Array) -> Array:
            return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)

        return Points.of_columns({name: of(own) for name, own in self.columns.items()})

    def batches(self, size: int) -> list["Points"]:
        return [self.take(slice(first, first + size)) for first in range(0, len(self), size)]

    def located(self) -> "Points":
        """Without the points whose coordinates are NaN."""
        if self.xyz is None or np.isfinite(self.xyz).all():
            return self
        return self.take(np.flatnonzero(has_position(self.xyz)))

    @staticmethod
    def join(parts: Sequence["Points"]) -> "Points":
        """The `parts` one after another, with the columns that all of them have."""
        if len(parts) == 1:
            return parts[0]
        columns = [part.columns for part in parts]
        common = (name for name in columns[0] if all(name in own for own in columns))
        return Points.of_columns({n: np.concatenate([own[n] for own in columns]) for n in common})


@kernel
def _vote(scores: Array, votes: Array) -> bool:
    """Fill `votes` with each row's first largest column; say whether all scores were valid."""
    valid = True
    for i in range(len(scores)):
        best, top, total = 0, np.float32(0), np.float32(0)
        for c in range(scores.shape[1]):
            score = scores[i, c]
            best = c if score > top else best
            top = max(top, score)
            total += score
            valid &= not score < 0
        valid &= total != np.inf
        votes[i] = best if total > 0 else NO_CLASS
    return valid


@kernel
def _scale(scores: Array, votes: Array, out: Array, source: int) -> None:
    for i in range(len(scores)):
        total = 0.0
        for c in range(scores.shape[1]):
            total += scores[i, c]
        for c in range(scores.shape[1]):
            out[i, source, c] = 0.0 if votes[i] == NO_CLASS else scores[i, c] / total
