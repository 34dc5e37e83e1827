"""What is asked of training, and what it is given."""

from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field, field_validator

from ucrg.core.arrays import Array
from ucrg.core.errors import require_choice
from ucrg.core.names import class_index
from ucrg.core.record import Record

ModelKind = Literal["height", "geometry", "pointnet", "kpconv"]
MODEL_KINDS: tuple[ModelKind, ...] = get_args(ModelKind)


class TrainingOptions(Record):
    """How a source is to be trained, whatever its kind."""

    seed: int = Field(0, ge=0, lt=2**31)
    class_weights: dict[str, Annotated[float, Field(gt=0)]] = {}
    """By class name; 1 if not listed."""
    fields: tuple[str, ...] = ()
    """Fields of the cloud to use as inputs, such as intensity."""
    height: bool = True
    """Whether a network is told the height above ground."""
    steps: int | None = Field(None, ge=1)
    """Boosting rounds, or a network's optimiser steps."""


class Recipe(TrainingOptions):
    kind: ModelKind

    @field_validator("kind", mode="before")
    @classmethod
    def _is_known(cls, kind: Any) -> Any:
        require_choice("model", kind, MODEL_KINDS)
        return kind

    @property
    def is_network(self) -> bool:
        return self.kind in ("pointnet", "kpconv")

    @property
    def uses_height(self) -> bool:
        return self.height and self.kind != "geometry"

    def weights_of(self, classes: tuple[str, ...]) -> Array:
        """(K,) the class weights."""
        weights = np.ones(len(classes), np.float32)
        for name, weight in self.class_weights.items():
            weights[class_index("class weights", name, classes)] = weight
        return weights
