"""How far each source can be trusted, overall and for each class (section 3.2)."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array
from ucrg.core.labelled import LabelledPoints
from ucrg.core.record import Counts, Floats, Record, expect_shape

SHRINKAGE = 64.0


class Reliability(Record):
    """Each source's record on the calibration points that it covers.

    Attributes:
        by_class: (M, K) class-wise reliability r_sc, the IoU of Eq. 9; 0 without support.
        support: (M, K) labelled points n_c of Eq. 5.
    """

    by_class: Floats
    support: Counts

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if self.by_class.ndim != 2:
            raise ValueError("by_class must have a row per source and a column per class")
        expect_shape("support", self.support, *self.by_class.shape)
        return self

    @staticmethod
    def measure(calibration: LabelledPoints) -> "Reliability":
        confusions = [confusion.covered() for confusion in calibration.source_confusions()]
        return Reliability(
            by_class=np.nan_to_num([confusion.iou for confusion in confusions]),
            support=np.array([confusion.support for confusion in confusions]),
        )

    @property
    def overall(self) -> Array:
        """(M,) global reliability r_s: the mean over the classes that have support (Eq. 10)."""
        return self.by_class.sum(axis=1) / np.maximum((self.support > 0).sum(axis=1), 1)

    def mixed(self, global_share: float = 0.0, shrinkage: float = SHRINKAGE) -> Array:
        """(M, K) mixed reliability u, for `global_share` β and `shrinkage` λ."""
        n, r = self.support, self.overall[:, None]
        a = n / np.where(n > 0, n + shrinkage, 1)  # Eq. 13
        shrunk = a * self.by_class + (1 - a) * r  # Eq. 14, 15
        return global_share * r + (1 - global_share) * shrunk  # Eq. 16
