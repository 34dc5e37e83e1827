"""From the numbers that a tool wrote to scores for groups of the study's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucrg.align.fields.fitted import fields_to_keep, require_fields
from ucrg.align.fields.layout import Layout
from ucrg.align.spec import Meaning, SourceSpec
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.groups import disjoint, membership
from ucrg.core.legend import Legend, translate
from ucrg.core.reading import Reading, ScoreKind, cannot_be_logits, from_logits, has_negatives

_NO_VOTE = (-1, 255)
_WINNING_MARGIN = 0.001


class UnknownCodesError(UcrgError):
    """A source's labels hold a code that its mapping lacks."""


def infer_reading(layouts: Sequence[Layout], spec: SourceSpec, legend: Legend) -> Reading:
    """How to read a source, from the first points of each of its calibration files."""
    fullest = max(layouts, key=lambda layout: len(fields_to_keep(layout)))
    fields = fields_to_keep(fullest)
    alike = [layout for layout in layouts if bool(layout.columns) == bool(fullest.columns)]
    reading = _infer_from_values(fullest, alike, spec, legend)
    meanings = (*_meanings(fullest, reading, legend).values(), fullest.rest)
    groups = disjoint(sorted({m for m in meanings if m}), len(legend))
    return reading.updated(fields=fields, groups=groups)


def _infer_from_values(
    first: Layout, layouts: Sequence[Layout], spec: SourceSpec, legend: Legend
) -> Reading:
    samples = [layout.sample() for layout in layouts]
    if first.columns:
        logits = spec.kind == "logits" or (not spec.kind and any(map(has_negatives, samples)))
        if logits or first.rest is None:
            return Reading(kind="logits" if logits else "probabilities")
        return Reading(full_scale=spec.full_scale or _full_scale(first, samples))

    numbering = None
    if not first.codes:
        found = {code for sample in samples for code in np.unique(sample[:, 0]) if code == code}
        fits = {n: found <= _default_codes(n, legend).keys() for n in ("codes", "indices")}
        # A bare array counts classes from 0, like its score columns; a field holds data set codes.
        bare = first.file.path.suffix.lower() == ".npy" and not first.axes
        unnamed = "" in first.file.tables
        by_index = fits["indices"] and (bare or (unnamed and not fits["codes"]))
        numbering = "indices" if by_index else "codes"
    scale = 1.0
    if first.confidence_field:
        scale = spec.full_scale or _full_scale(first, [sample[:, 1:] for sample in samples])
    return Reading(kind=_label_kind(first), numbering=numbering, full_scale=scale)


def _label_kind(layout: Layout) -> ScoreKind:
    return "labels with confidence" if layout.confidence_field else "labels"


def _full_scale(layout: Layout, samples: Sequence[Array]) -> float:
    values = np.nan_to_num(np.concatenate([sample.ravel() for sample in samples]))
    top = values.max(initial=0)
    is_bytes = layout.file.fields[layout.fields[-1]] == np.uint8 or top > 100
    return 255.0 if top > 1.001 and is_bytes and (values == np.rint(values)).all() else 1.0


def _default_codes(numbering: str | None, legend: Legend) -> dict[int, Meaning]:
    codes: dict[int, Meaning] = dict.fromkeys(_NO_VOTE, ())
    if numbering == "indices":
        return codes | {index: (index,) for index in range(len(legend))}
    codes |= dict.fromkeys(legend.ignore, ())
    return codes | {code: (c,) for c, own in enumerate(legend.classes.values()) for code in own}


def _meanings(layout: Layout, reading: Reading, legend: Legend) -> dict[int, Meaning]:
    if layout.columns:
        return dict(enumerate(layout.columns.values()))
    if layout.codes:
        return {**dict.fromkeys(_NO_VOTE, ()), **layout.codes}
    return _default_codes(reading.numbering, legend)


@dataclass(frozen=True)
class Decoder:
    """One source file, read the way that was settled at fitting."""

    layout: Layout
    reading: Reading
    spec: SourceSpec
    legend: Legend

    def __post_init__(self) -> None:
        kind, layout = self.reading.kind, self.layout
        require_fields(layout, self.reading.fields or ())
        if self.spec.kind and layout.columns and self.spec.kind != kind:
            raise self._contradiction(f"{self.spec.kind}, the study says")
        if layout.label_field:
            if kind != _label_kind(layout):
                raise self._contradiction(_label_kind(layout))
        elif kind not in ("probabilities", "logits"):
            raise self._contradiction("scores")
        elif kind == "logits" and not self.spec.kind and cannot_be_logits(layout.sample()):
            raise self._contradiction("no negative score")
        if not any(self.meanings.values()):
            raise layout.file.fault("none of its columns or codes means a class. Check classes.")

    @cached_property
    def meanings(self) -> dict[int, Meaning]:
        """What each label code, or each score column by its position, stands for."""
        return _meanings(self.layout, self.reading, self.legend)

    @cached_property
    def groups(self) -> list[Meaning]:
        """The distinct meanings, in class order: the columns of `decode`."""
        return sorted({m for m in (*self.meanings.values(), self.layout.rest) if m})

    def decode(self, values: Array) -> Array:
        """(N, len(groups)) non-negative scores; an all-zero or NaN row is no prediction."""
        return self._from_scores(values) if self.layout.columns else self._from_labels(values)

    def channels(self, values: Array) -> Array:
        """(N,) the code or column that the source itself chose at each point, or NaN."""
        if not self.layout.columns:
            return values[:, 0]
        values = self._with_rest(values)
        return np.where(values.sum(axis=1) > 0, values.argmax(axis=1), np.nan)

    def _with_rest(self, values: Array) -> Array:
        """The columns as probabilities, and after them what they leave over, if that counts."""
        has_rest = self.layout.rest is not None
        if self.reading.kind == "logits":
            if has_rest:  # A lone logit is against zero, and a logit of 0 is an even chance.
                return from_logits(np.column_stack([values + 1, np.ones(len(values))]))
            return from_logits(values)
        if not np.fmin.reduce(values, axis=None, initial=0) >= 0:
            raise self._contradiction("negative scores")
        if np.fmax.reduce(values, axis=None, initial=0) == np.inf:
            raise self.layout.file.fault("it holds infinite scores. Save the scores again.")
        if not has_rest:
            return values
        values = self._fractions(values)
        return np.column_stack([values, np.maximum(1 - values.sum(axis=1), 0)])

    def _from_scores(self, values: Array) -> Array:
        values = self._with_rest(values)
        meanings = [*self.meanings.values(), self.layout.rest][: values.shape[1]]
        if meanings == self.groups:
            return values
        scores = np.zeros((len(values), len(self.groups)), np.float32)
        for column, meaning in zip(values.T, meanings, strict=True):
            if meaning:
                scores[:, self.groups.index(meaning)] += column  # Eq. 34
        return scores

    def _from_labels(self, values: Array) -> Array:
        codes, width = np.ascontiguousarray(values[:, 0]), len(self.groups)
        group_of = {code: self.groups.index(m) if m else width for code, m in self.meanings.items()}
        chosen, unknown = translate(codes, group_of)
        if unknown and self.layout.rest is None:
            raise UnknownCodesError(
                f"{self.layout.file.path}: "
                f"its field '{self.layout.label_field}' holds the code {listing(sorted(unknown))}, "
                f"expected {listing(sorted(self.meanings))}. Say what each code means: classes = "
                f'{{ {min(unknown)} = "{self.legend.names[0]}", ... }}, with "none" for no class.'
            )
        if self.layout.rest:
            chosen[(chosen == NO_CLASS) & ~np.isnan(codes)] = self.groups.index(self.layout.rest)
        one_hot = np.eye(NO_CLASS + 1, width, dtype=np.float32).take(chosen, axis=0)
        if not self.layout.confidence_field:
            return one_hot
        if width == 1:
            return np.where(np.isnan(values[:, 1:]), 0, one_hot)
        shares, least = self._confidence_shares
        sure = np.maximum(self._fractions(values[:, 1:]), least.take(chosen)[:, None])
        return sure * one_hot + (1 - sure) * shares.take(chosen, axis=0)

    @cached_property
    def _confidence_shares(self) -> tuple[Array, Array]:
        """For each stated group, the others' shares of what a confidence leaves; and the least
        confidence at which it still wins, however the groups are divided among their classes.
        """
        members = membership(self.groups, len(self.legend)) > 0
        sizes, width = members.sum(axis=1), len(self.groups)
        shares, least = np.zeros((NO_CLASS + 1, width), np.float32), np.zeros(NO_CLASS + 1, "f4")
        shares[:width] = (1 - np.eye(width)) * sizes / (sizes.sum() - sizes)[:, None]
        odds = sizes * (shares[:width] @ members * ~members).max(axis=1)
        least[:width] = odds / (1 + odds) + _WINNING_MARGIN
        return shares, least

    def _fractions(self, values: Array) -> Array:
        values = values / np.float32(self.reading.full_scale)
        if ((values < 0) | (values > 1.001)).any():
            raise self.layout.file.fault(
                f"its field '{self.layout.fields[-1]}' runs from "
                f"{np.nanmin(values) * self.reading.full_scale:g} to "
                f"{np.nanmax(values) * self.reading.full_scale:g}, expected a probability from 0 "
                f"to {self.reading.full_scale:g}. For percentages, set full_scale = 100."
            )
        return np.minimum(values, 1)

    def _contradiction(self, found: str) -> Exception:
        return self.layout.file.fault(
            f"it holds {found}, but this source was fitted as {self.reading.kind}. Save all its "
            'files the same way, or state kind = "logits" or "probabilities" and fit again.'
        )
