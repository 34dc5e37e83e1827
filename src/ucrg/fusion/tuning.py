"""Choosing the gate's setting from calibration data alone (section 3.4)."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from ucrg.core.arrays import Array
from ucrg.core.labelled import LabelledPoints
from ucrg.core.record import Record
from ucrg.fusion.gate import Gate
from ucrg.fusion.partial import by_distinction
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.weighted import sweep

SEED = 7


class Grid(Record):
    """The search space Ω (Eq. 27). The defaults are those of Table 7."""

    temperature: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (0.01, 0.03, 0.05, 0.10, 0.15), min_length=1
    )
    global_share: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        (0.0, 0.25, 0.5, 0.75, 1.0), min_length=1
    )
    gap_threshold: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        (0.0, 0.02, 0.05, 0.10), min_length=1
    )

    def settings(self, shrinkage: float) -> list[GateSetting]:
        """Every setting, with τ changing slowest and γ fastest."""
        return [
            GateSetting(
                temperature=tau, global_share=beta, gap_threshold=gamma, shrinkage=shrinkage
            )
            for tau, beta, gamma in product(self.temperature, self.global_share, self.gap_threshold)
        ]


def internal_scores(
    calibration: LabelledPoints, settings: Sequence[GateSetting], seed: int
) -> Array:
    """μ of Eq. 28 for each setting: reliability from one half, mIoU on the other."""
    if calibration.partial:  # The mean over the distinctions that the sources make.
        each = [internal_scores(own, settings, seed) for *_, own in by_distinction(calibration)]
        return np.mean(each, axis=0)
    fitting, selection = calibration.split(seed)
    reliability = Reliability.measure(fitting)
    gates = [Gate(reliability=reliability, setting=setting) for setting in settings]
    return np.array([confusion.miou for confusion in sweep(gates, selection)])


def tune(calibration: LabelledPoints, settings: Sequence[GateSetting], seed: int = SEED) -> Gate:
    """The gate with the first best setting (Eq. 29), and reliability from all the points."""
    best = settings[int(internal_scores(calibration, settings, seed).argmax())]
    return Gate(reliability=Reliability.measure(calibration), setting=best)


def mean_regret(scores: Array) -> Array:
    """(S,) objective of Eq. 33, from (D, S) internal scores μ_d of S settings on D data sets."""
    best = scores.max(axis=1, keepdims=True)  # Eq. 31
    return ((best - scores) / np.maximum(best, 1e-12)).mean(axis=0)  # Eq. 32
