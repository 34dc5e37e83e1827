"""The unified class-wise reliability gate (section 3.3)."""

from typing import Literal

import numpy as np
from pydantic import Field

from ucrg.core.arrays import Array
from ucrg.core.record import Record
from ucrg.fusion.reliability import SHRINKAGE
from ucrg.fusion.weighted import WeightedFuser

_ROUNDING = 1e-12  # A gap of 0.7 − 0.6 reaches γ = 0.1, though not in floating point.


class GateSetting(Record):
    """The gate's parameters Θ (Eq. 26) and λ. The defaults are the paper's shared setting."""

    temperature: float = Field(0.01, gt=0)
    """τ: the lower, the more weight goes to the most reliable source."""
    global_share: float = Field(0.0, ge=0, le=1)
    """β: how much a source's global reliability counts against its class-wise one."""
    gap_threshold: float = Field(0.02, ge=0)
    """γ: the lead at which a source takes a class alone; 0 turns that off."""
    shrinkage: float = Field(SHRINKAGE, ge=0)
    """λ: a class with this many labels gets half its own reliability and half the global one."""

    @property
    def triple(self) -> tuple[float, float, float]:
        return self.temperature, self.global_share, self.gap_threshold

    def __str__(self) -> str:
        return "τ = {:g}, β = {:g}, γ = {:g}".format(*self.triple)


class Gate(WeightedFuser):
    """Soft fusion where sources are about as reliable, hard selection where one clearly leads."""

    kind: Literal["gate"] = "gate"
    setting: GateSetting = GateSetting()

    @property
    def mixed_reliability(self) -> Array:
        return self.reliability.mixed(self.setting.global_share, self.setting.shrinkage)

    def weights_among(self, present: Array) -> Array:
        u = np.where(present[:, :, None], self.mixed_reliability, -1.0)  # Eq. 17
        top = u.max(axis=1, keepdims=True)
        soft = np.exp((u - top) / self.setting.temperature) * (u >= 0)
        soft /= np.maximum(soft.sum(axis=1, keepdims=True), 1)  # Eq. 18, 19
        return np.where(self._is_decisive(u)[:, None], winner_takes_all(u), soft)  # Eq. 22

    @property
    def hard(self) -> Array:
        """(K,) whether each class is taken from one source alone."""
        return self._is_decisive(self.mixed_reliability[None])[0]

    def _is_decisive(self, u: Array) -> Array:
        ranked, threshold = np.sort(u, axis=1), self.setting.gap_threshold
        gap = ranked[:, -1] - ranked[:, -min(2, u.shape[1])]  # Eq. 20
        return (threshold > 0) & (gap > 0) & (gap >= threshold - _ROUNDING)


def winner_takes_all(u: Array) -> Array:
    """Weight 1 for the first most reliable source of each class (Eq. 21); `u` is (P, M, K)."""
    return 1.0 * (np.arange(u.shape[1])[:, None] == u.argmax(axis=1, keepdims=True))
