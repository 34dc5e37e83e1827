"""Frozen, validated records that go to JSON and back: the only form in which ucrg saves state."""

import base64
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from ucrg.core.arrays import Array, frozen


class Record(BaseModel):
    """A frozen value whose fields are checked when it is made or loaded."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def _checked(value: Any, dtype: str) -> Array:
    try:
        if isinstance(value, dict):
            raw = base64.b64decode(value["base64"], validate=True)
            value = np.frombuffer(raw, dtype).reshape(value["shape"])
        array = np.asarray(value, dtype, order="C")
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError("expected an array of numbers") from error
    if not np.isfinite(array).all():
        raise ValueError("expected finite numbers")
    return frozen(array)


def _as(dtype: str) -> PlainValidator:
    return PlainValidator(lambda value: _checked(value, dtype))


_LISTED = PlainSerializer(lambda array: array.tolist())
_PACKED = PlainSerializer(
    lambda array: {"shape": array.shape, "base64": base64.b64encode(array.tobytes()).decode()}
)

# Small arrays are saved as nested lists, for people to read; large ones as little-endian bytes.
Floats = Annotated[Array, _as("<f8"), _LISTED]
Counts = Annotated[Array, _as("<i8"), _LISTED]
PackedFloats = Annotated[Array, _as("<f4"), _PACKED]
PackedBytes = Annotated[Array, _as("u1"), _PACKED]


def expect_shape(name: str, array: Array, *shape: int) -> None:
    """Guard a loaded array before a kernel, which checks no bounds, can index it."""
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
