"""The gate's parameters."""

from pydantic import Field

from ucrg.core.record import Record
from ucrg.fusion.reliability import SHRINKAGE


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
