"""What a user can ask of fitting: the `[fusion]` table, the command's options, `fit`'s keywords."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ucrg.core.errors import require_choice
from ucrg.core.record import Record
from ucrg.fusion.methods import METHOD_TABLE, METHODS, Method
from ucrg.fusion.reliability import SHRINKAGE
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import SEED, Grid

_GATE_PARAMETERS = ("temperature", "global_share", "gap_threshold")


class FusionOptions(Record):
    method: str | None = None
    """By default `auto`, or `shared` if one of the gate's parameters is given."""

    temperature: float | None = Field(None, gt=0)
    global_share: float | None = Field(None, ge=0, le=1)
    gap_threshold: float | None = Field(None, ge=0)
    shrinkage: float = Field(SHRINKAGE, ge=0)
    grid: Grid = Grid()
    seed: int = Field(SEED, ge=0)

    weights: dict[str, float] = {}
    """For `fixed`: each source's weight."""
    temperature_scaling: bool = False

    refine: bool = False
    pair: tuple[str | int, str | int] | Literal["random"] | None = None
    refiner_seed: int = Field(0, ge=0)

    @field_validator("method", mode="before")
    @classmethod
    def _is_known(cls, method: Any) -> Any:
        if isinstance(method, str):
            require_choice("method", method, METHODS)
        return method

    @model_validator(mode="after")
    def _weights_are_usable(self) -> Self:
        if min(self.weights.values(), default=0) < 0:
            raise ValueError("weights cannot be negative")
        return self

    def overridden(self, **changes: Any) -> "FusionOptions":
        """These options with `changes`; one that is None changes nothing."""
        return self.updated(**{key: value for key, value in changes.items() if value is not None})

    @property
    def pinned(self) -> dict[str, float]:
        """The gate's parameters that were given directly."""
        return {
            name: value for name in _GATE_PARAMETERS if (value := getattr(self, name)) is not None
        }

    @property
    def method_name(self) -> str:
        return self.method or ("shared" if self.pinned else "auto")

    @property
    def chosen(self) -> Method:
        return METHOD_TABLE[self.method_name]

    @property
    def refines(self) -> bool:
        return self.refine or self.pair is not None

    @property
    def needing_labels(self) -> str | None:
        """In words, what these options ask for that cannot be fitted without labels."""
        if self.chosen.needs_labels:
            return f"the method '{self.method_name}'"
        return (
            "the refiner"
            if self.refines
            else "temperature scaling" * self.temperature_scaling or None
        )

    @property
    def needs_distances(self) -> bool:
        """Whether fitting needs coordinates and heights."""
        return self.chosen.needs_distances or self.refines

    @property
    def setting(self) -> GateSetting:
        """The shared setting, with any parameters that were given."""
        return GateSetting(**self.pinned, shrinkage=self.shrinkage)

    @property
    def settings(self) -> list[GateSetting]:
        """The grid, held at any parameters that were given."""
        pinned = {name: (value,) for name, value in self.pinned.items()}
        return self.grid.updated(**pinned).settings(self.shrinkage)
