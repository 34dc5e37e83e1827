"""The classes of a study, and the label codes that mean each."""

from collections import Counter
from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import listing
from ucrg.core.names import plain
from ucrg.core.record import Record

MAX_CLASSES = 254
NOISE_CODES = (7, 18)
"""The ASPRS classes for low and high noise."""


class Legend(Record):
    """Class names in canonical order, each with its label codes, and the codes that are ignored."""

    classes: dict[str, tuple[int, ...]]
    ignore: tuple[int, ...] = ()

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if not 2 <= len(self) <= MAX_CLASSES:
            raise ValueError(f"found {len(self)} classes, expected 2 to {MAX_CLASSES}")
        if len({plain(name) for name in self.names}) < len(self):
            raise ValueError(f"the classes {listing(self.names)} must differ by more than case")
        for name, codes in self.classes.items():
            if not codes or not 0 <= codes[0] < NO_CLASS:
                raise ValueError(
                    f"class '{name}' has the codes {list(codes)}. Its first code is written to "
                    f"the output, so list one from 0 to {NO_CLASS - 1} first"
                )
        uses = Counter(code for codes in (*self.classes.values(), self.ignore) for code in {*codes})
        if repeated := [code for code, count in uses.items() if count > 1]:
            raise ValueError(
                f"code {listing(repeated)} has two meanings. List each code under one class, "
                "or under ignore"
            )
        return self

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.classes)

    @property
    def noise_codes(self) -> tuple[int, ...]:
        """Those that no class uses for itself."""
        return tuple(c for c in NOISE_CODES if all(c not in own for own in self.classes.values()))

    def encode(self, codes: Array) -> tuple[Array, set[float]]:
        """Class indices for label `codes` (`NO_CLASS` if ignored), and any unknown codes."""
        meanings = {code: index for index, own in enumerate(self.classes.values()) for code in own}
        return translate(codes, meanings | dict.fromkeys(self.ignore, NO_CLASS))

    def decode(self, labels: Array) -> Array:
        """Each class index as the first code of its class; `NO_CLASS` stays."""
        table = np.full(NO_CLASS + 1, NO_CLASS, np.uint8)
        table[: len(self)] = [codes[0] for codes in self.classes.values()]
        return table.take(labels)


def translate(codes: Array, meanings: dict[int, int]) -> tuple[Array, set[float]]:
    """`codes` looked up in `meanings`, and those it lacks. They and NaN give `NO_CLASS`."""
    indices = np.full(len(codes), NO_CLASS, np.uint8)
    known = np.isnan(codes) if codes.dtype.kind == "f" else np.zeros(len(codes), bool)
    for code, index in meanings.items():
        found = codes == code
        indices -= found * np.uint8(NO_CLASS - index)
        known |= found
    unknown = np.unique(codes[~known])[:1000].tolist()
    return indices, {int(code) if float(code).is_integer() else code for code in unknown}
