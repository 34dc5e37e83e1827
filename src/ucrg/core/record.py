"""Frozen, validated records that go to JSON and back: the only form in which ucrg saves state."""

import base64
import json
import re
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from ucrg.core.arrays import Array, frozen
from ucrg.core.errors import UcrgError, suggestion

_TYPE_TAGS = ("str", "int", "float")  # What pydantic adds to the path for a choice of types.


class Record(BaseModel):
    """A frozen value whose fields are checked when it is made or loaded."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """From a user's `values`, refusing bad ones in plain words."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise UcrgError(problems(error, cls)) from None

    def to_json(self) -> str:
        """Unlike pydantic's own writer, this takes a file name that is not UTF-8."""
        return json.dumps(self.model_dump(), indent=1, ensure_ascii=False) + "\n"

    def updated(self, **changes: Any) -> Self:
        """A copy with `changes`, checked like any other."""
        return self.checked(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )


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
PackedIndices = Annotated[Array, _as("<u2"), _PACKED]
PackedBytes = Annotated[Array, _as("u1"), _PACKED]


def expect_shape(name: str, array: Array, *shape: int) -> None:
    """Guard a loaded array before a kernel, which checks no bounds, can index it."""
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")


def problems(error: ValidationError, model: type[BaseModel]) -> str:
    """What is wrong with the input to `model`, a line for each key, in the input's own terms."""
    lines: dict[str, str] = {}
    for found in sorted(error.errors(), key=lambda found: found["type"] != "extra_forbidden"):
        path = [part for part in found["loc"] if re.fullmatch(r"[^\[\]()]+", str(part))]
        where = ".".join(part for part in path if isinstance(part, str) and part not in _TYPE_TAGS)
        if found["type"] == "extra_forbidden":
            problem = f"unknown key. {suggestion(str(path[-1]), _keys_at(model, path[:-1]))}"
        elif found["type"] == "missing":
            problem = "it is missing."
        elif found["type"] == "value_error":
            problem = re.sub(r"(?<![.?])$", ".", str(found["ctx"]["error"]))
        else:
            expected = found["msg"].replace("tuple", "list").replace("dictionary", "table")
            problem = f"found {repr(found['input'])[:60]}. {expected}."
        lines.setdefault(where, f"{where}: {problem}" if where else problem)
    return "\n".join(list(lines.values())[:10])


def _keys_at(model: Any, path: list[Any]) -> list[str]:
    for part in path:
        fields = getattr(model, "model_fields", {})
        inner = fields[part].annotation if part in fields else model
        model = next((t for t in (inner, *get_args(inner)) if hasattr(t, "model_fields")), model)
    return list(model.model_fields)
