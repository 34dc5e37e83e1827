"""All that defines a network but its weights. It can be read without PyTorch."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import Array
from ucrg.core.points import Points
from ucrg.core.record import Floats, Record, expect_shape
from ucrg.geometry.features import height_feature


class NetworkForm(Record):
    """Its inputs are the fields and then, if used, the height, less `centre` and over `spread`."""

    architecture: Literal["pointnet", "kpconv"]
    classes: int = Field(ge=2, le=255)
    voxel: float = Field(gt=0)
    needs_height: bool
    field_count: int = Field(ge=0)
    centre: Floats
    spread: Floats

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for name in ("centre", "spread"):
            expect_shape(name, getattr(self, name), self.field_count + self.needs_height)
        return self

    @staticmethod
    def scaling(clouds: Sequence[Points], needs_height: bool) -> dict[str, Array]:
        raw = np.concatenate([_raw_inputs(points, needs_height) for points in clouds])
        centre, spread = raw.mean(axis=0, dtype=float), raw.std(axis=0, dtype=float)
        return {"centre": centre, "spread": spread + 1e-6}

    def inputs(self, points: Points) -> Array:
        standard = (_raw_inputs(points, self.needs_height) - self.centre) / self.spread
        return np.clip(standard, -5, 5).astype(np.float32)


def _raw_inputs(points: Points, needs_height: bool) -> Array:
    height = [height_feature(points.height)] if needs_height and points.height is not None else []
    return np.column_stack([np.empty((len(points), 0), "f4"), *points.fields.values(), *height])
