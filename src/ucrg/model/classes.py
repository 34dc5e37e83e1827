"""The classes as a Python caller states them, and labels in their terms."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ucrg.align.arrays import class_indices, numbers
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.legend import NOISE_CODES, Legend, translate
from ucrg.core.names import class_index, find

StatedClasses = Sequence[str] | Mapping[str, int | Sequence[int]]
"""Names; or each name with its label code or codes, as under a study's `[classes]`."""

NO_LABEL = (-1, NO_CLASS)


@dataclass(frozen=True)
class Classes:
    """Labels are `codes` if there are any, and else class indices. Those to `ignore` are none."""

    names: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...] | None = None
    ignore: tuple[int, ...] = ()

    @staticmethod
    def of(stated: StatedClasses, ignore: Iterable[int] = ()) -> "Classes":
        if isinstance(stated, str) or not isinstance(stated, Iterable):
            raise UcrgError(
                f'found classes={stated!r}, expected names, as in ["ground", "wood"], or names '
                'with their label codes, as in {"ground": 2, "wood": [4, 6]}.'
            )
        names, ignore = tuple(map(str, stated)), whole_numbers("ignore", ignore)
        if not isinstance(stated, Mapping):
            return Classes(names, None, ignore)
        codes = tuple(whole_numbers(f"class '{name}'", own) for name, own in stated.items())
        Legend.checked(classes=dict(zip(names, codes, strict=True)), ignore=ignore)
        return Classes(names, codes, ignore)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def labels(self) -> tuple[tuple[int, ...], ...]:
        """The numbers that mean each class: its codes, or else its index."""
        return self.codes or tuple((c,) for c in range(len(self)))

    @cached_property
    def legend(self) -> Legend:
        if len({*self.names}) < len(self):
            raise UcrgError(f"the classes {listing(self.names)} must all differ. Rename one.")
        classes = dict(zip(self.names, self.labels, strict=True))
        return Legend.checked(classes=classes, ignore=[*self.ignore, *self._unused(NO_LABEL)])

    @property
    def noise_codes(self) -> tuple[int, ...]:
        return self._unused(NOISE_CODES) if self.codes else NOISE_CODES

    def indices(self, name: str, labels: Any, count: int, among: Array | None = None) -> Array:
        """(count,) uint8 for `labels` that are numbers or names; none outside the mask `among`."""
        if (words := as_words(labels)) is not None:
            return self._of_words(name, words, count, among)
        values = numbers(name, labels, count)
        values = values if among is None or among.all() else np.where(among, values, np.nan)
        if self.codes is None:
            kept = np.where(np.isin(values, self.ignore), np.nan, values) if self.ignore else values
            remedy = ', or give each class its codes: classes={"ground": 2, ...}'
            return class_indices(name, kept, len(self), remedy)
        meanings = dict.fromkeys((*NO_LABEL, *NOISE_CODES), NO_CLASS)
        meanings |= {code: c for c, own in enumerate(self.codes) for code in own}
        indices, unknown = translate(values, meanings | dict.fromkeys(self.ignore, NO_CLASS))
        if unknown:
            raise UcrgError(
                f"{name} holds {listing(sorted(unknown))}, expected the label codes "
                f"{listing(sorted(code for own in self.codes for code in own))}, or -1 for none. "
                "Add each to a class or to ignore. If these are class indices, give classes as a "
                "list of names."
            )
        return indices

    def _unused(self, codes: Iterable[int]) -> tuple[int, ...]:
        return tuple(code for code in codes if all(code not in own for own in self.labels))

    def _of_words(self, name: str, words: Array, count: int, among: Array | None) -> Array:
        if words.shape != (count,):
            raise UcrgError(f"{name} has shape {words.shape}, expected ({count},).")
        distinct, which = np.unique(
            words if among is None else np.where(among, words, ""), return_inverse=True
        )
        meanings = {
            position: class_index(name, word, self.names)
            for position, word in enumerate(distinct.tolist())
            if word not in ("", "skip") or find(word, self.names)
        }
        return translate(which, meanings)[0]


def as_words(labels: Any) -> Array | None:
    """`labels` as strings, with "" for a missing one; None if they hold no string."""
    with suppress(ValueError):  # Rows of unequal length.
        if np.asarray(labels).dtype.kind in "biuf":
            return None
    objects = np.asarray(labels, object)
    is_word = np.array([isinstance(one, str) for one in objects.flat]).reshape(objects.shape)
    if not is_word.any():
        return None
    if numbered := [one for one in objects[~is_word] if isinstance(one, Integral) and one != -1]:
        raise UcrgError(f"found class names and the number {numbered[0]}. Use one or the other.")
    return np.where(is_word, objects, "").astype(str)


def whole_numbers(name: str, given: Any) -> tuple[int, ...]:
    """From one or several."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(code, Integral) for code in listed):
        raise UcrgError(f"{name}: found {given!r}, expected label codes, as in 2 or [4, 6].")
    return tuple(map(int, listed))
