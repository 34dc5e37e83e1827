"""Labels apart from their cloud: a few scattered answers, or a whole labelled plot."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, every_nth


@dataclass(frozen=True, eq=False)
class Labels:
    """The (n,) `rows` of a cloud that have a label, and their uint8 class indices."""

    rows: Array
    classes: Array

    @staticmethod
    def of_column(column: Array) -> "Labels":
        """From a class index for every point, with `NO_CLASS` for none."""
        rows = np.flatnonzero(column != NO_CLASS)
        return Labels(rows, column[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def within(self, first: int, count: int) -> "Labels":
        """Those among `count` points from row `first`, counted from there. Rows must rise."""
        start, stop = np.searchsorted(self.rows, [first, first + count])
        return Labels(self.rows[start:stop] - first, self.classes[start:stop])

    def column(self, count: int) -> Array:
        """A class index for each of `count` points, with `NO_CLASS` for none."""
        column = np.full(count, NO_CLASS, np.uint8)
        column[self.rows] = self.classes
        return column

    def sample(self, limit: int) -> "Labels":
        """Up to `limit`, evenly. However they are scattered, fewer than that all stay."""
        return Labels(every_nth(self.rows, limit), every_nth(self.classes, limit))

    def sample_each_class(self, limit: int) -> "Labels":
        """Up to `limit` of each class, so that a rare one stays whole."""
        present = np.flatnonzero(np.bincount(self.classes))
        kept = [every_nth(np.flatnonzero(self.classes == c), limit) for c in present]
        order = np.sort(np.concatenate([np.empty(0, int), *kept]))
        return Labels(self.rows[order], self.classes[order])
