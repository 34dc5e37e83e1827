"""What a Python caller can say of a source or a cloud, in the terms of a study."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

from ucrg.align.fields.presets import PRESETS
from ucrg.align.spec import SourceSpec
from ucrg.align.stated import StatedUnits
from ucrg.core.axes import UP_AXES
from ucrg.core.errors import UcrgError, require_choice
from ucrg.io.units import METRES_PER, unit_name


class Declared(SourceSpec):
    """How a source is read, and whether from the fields of the cloud itself."""

    offset: tuple[float, float, float] | None = None
    in_cloud: bool = False


class Source:
    """A source that is more than a column for each class: `Source(q, classes=["wood", "foliage"])`.

    Args:
        values: (N, C) scores, (N,) labels or one class's probability, or a DataFrame. Or a
            `laspy.LasData` of its own, which is matched to the cloud by position. By default it is
            fields of the cloud. For several plots, a list or a dict of those.
        classes: What each column, label code or field means: a class, a list of classes, or
            "none". A list is for the columns or codes 0, 1, ...
        **keys: The other keys of a study's `[sources.NAME]` that say how it is read, such as
            `rest`, `label_field`, `confidence_field`, `kind` and `preset`.
    """

    def __init__(
        self, values: Any = None, classes: Mapping[Any, Any] | Sequence[Any] = (), **keys: Any
    ) -> None:
        if isinstance(values, str):
            raise UcrgError(
                f"a Source takes values, not the name '{values}'. For a field of the cloud, pass "
                f'label_field="{values}", or classes={{"{values}": "a class"}} if it holds scores.'
            )
        if isinstance(classes, str) or not isinstance(classes, Mapping | Sequence):
            raise UcrgError(
                f"found classes={classes!r}, expected what each column or code means, as in "
                'classes={0: "ground", 1: ["wood", "foliage"]}.'
            )
        pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes)
        named = {str(int(key) if isinstance(key, Integral) else key): own for key, own in pairs}
        self.values = values
        self.spec = Declared.checked(**keys | {"classes": named, "in_cloud": values is None})
        if self.spec.preset is not None:
            require_choice("preset", self.spec.preset, PRESETS)

    def holding(self, values: Any) -> "Source":
        """The same source, with other `values`."""
        return Source.of(self.spec, values)

    @staticmethod
    def of(spec: SourceSpec, values: Any) -> "Source":
        return Source(values, **spec.model_dump(exclude_defaults=True))

    def __repr__(self) -> str:
        keys = self.spec.model_dump(exclude_defaults=True, exclude={"in_cloud"})
        return f"<ucrg source: {keys}>"


@dataclass(frozen=True)
class Cloud:
    """A `laspy.LasData` whose coordinate reference system does not say enough.

    Attributes:
        unit: That of its coordinates, such as "foot", as under a study's `[clouds]`.
        up: The axis that points up, such as "y" or "-z".
    """

    data: Any
    _: KW_ONLY
    unit: str | None = None
    up: str | None = None

    def __post_init__(self) -> None:
        if not _is_las(self.data):
            raise UcrgError(
                f"found {type(self.data).__name__}, expected a cloud as laspy.read returns it."
            )
        if self.stated.unit is not None:
            require_choice("unit", self.stated.unit, METRES_PER)
        if self.stated.up is not None:
            require_choice("axis", self.stated.up, UP_AXES)

    @property
    def stated(self) -> StatedUnits:
        unit = None if self.unit is None else unit_name(str(self.unit))
        up = None if self.up is None else str(self.up).lower().removeprefix("+")
        return StatedUnits(unit, up)

    @staticmethod
    def of(value: Any) -> "Cloud":
        return value if isinstance(value, Cloud) else Cloud(value)


def is_cloud(value: object) -> bool:
    return isinstance(value, Cloud) or _is_las(value)


def _is_las(value: object) -> bool:
    """Whoever has a cloud has imported laspy. Others need not wait for it."""
    return "laspy" in sys.modules and isinstance(value, sys.modules["laspy"].LasData)


@contextmanager
def in_python_terms() -> Iterator[None]:
    """Around the file readers, whose remedies are lines for a study: restate those as arguments."""
    try:
        yield
    except UcrgError as error:
        message = str(error)
        for pattern, replacement in _RESTATED:
            message = re.sub(pattern, replacement, message)
        raise UcrgError(message) from None


def _as_dict(table: re.Match[str]) -> str:
    pairs = re.sub(r"([A-Za-z_][\w-]*) = ", r'"\1" = ', table[1])
    return "classes={" + pairs.replace(" = ", ": ") + "}"


_RESTATED: list[tuple[str, Any]] = [
    (r'(unit = "metre" or )?(unit|up) = \{ "[^"]*" = ("[^"]*") \}', r"ucrg.Cloud(las, \2=\3)"),
    (r"Under \[clouds\], state", "State"),
    (r" under \[clouds\]", ""),
    (r"classes = \{ (.*?) \}", _as_dict),
    (r"\[sources\.[^\]]*\]", "its ucrg.Source"),
    (r" = false\b", "=False"),
    (r"\b(rest|kind|full_scale|max_distance|offset) = ", r"\1="),
    (r"Give the source a path,", "Give the source its values,"),
    (r"(?<=[Tt]he )study\b", "model"),
]
