"""The unified class-wise reliability gate (section 3.3)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ucrg.core.arrays import Array
from ucrg.fusion.explanation import Account
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.weighted import WeightedFuser

_ROUNDING = 1e-12  # A gap of 0.7 − 0.6 reaches γ = 0.1, though not in floating point.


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

    def explain(self, sources: Sequence[str]) -> Account:
        return replace(super().explain(sources), setting=self.setting, hard=self.hard)

    def _is_decisive(self, u: Array) -> Array:
        ranked, threshold = np.sort(u, axis=1), self.setting.gap_threshold
        gap = ranked[:, -1] - ranked[:, -min(2, u.shape[1])]  # Eq. 20
        return (threshold > 0) & (gap > 0) & (gap >= threshold - _ROUNDING)


def winner_takes_all(u: Array) -> Array:
    """Weight 1 for the first most reliable source of each class (Eq. 21); `u` is (P, M, K)."""
    return 1.0 * (np.arange(u.shape[1])[:, None] == u.argmax(axis=1, keepdims=True))
