"""What a study says about one source."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ucrg.core.errors import UcrgError, suggestion
from ucrg.core.legend import Legend
from ucrg.core.names import find
from ucrg.core.record import Record

FieldName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
"""A field's name, or a column's position from 0."""

OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
ClassNames = Annotated[tuple[str, ...], OneOrMore]

UNKNOWN = "?"
"""What `ucrg init` writes for a class that the user must name."""

Meaning = tuple[int, ...]
"""The classes that a column or code stands for: one, several (a coarse class), or none."""


class SourceSpec(Record):
    """The keys of a `[sources.NAME]` table that say how its files are read."""

    preset: str | None = None

    label_field: FieldName | None = None
    confidence_field: FieldName | None = None
    array: str | None = None
    classes: dict[str, ClassNames] = {}
    rest: ClassNames | None = None
    holds_only: ClassNames | None = None
    """For files that have just the points of one class, as a ground filter may write them."""
    kind: Literal["probabilities", "logits"] | None = None
    full_scale: float | None = Field(None, gt=0)
    abstain_where_zero: Annotated[tuple[FieldName, ...], OneOrMore] = ()
    check_mapping: bool = True
    check_order: bool = True

    offset: tuple[float, float, float] | str | None = None
    max_distance: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.confidence_field and not (self.label_field or self.preset):
            raise ValueError("confidence_field needs the label_field that it belongs to")
        if self.holds_only and (self.classes or self.label_field or self.preset):
            raise ValueError(
                "with holds_only no field is read: drop classes, label_field and preset"
            )
        return self

    @property
    def class_lists(self) -> list[tuple[str, ...]]:
        """Every mention of the study's classes."""
        return [*self.classes.values(), self.rest or (), self.holds_only or ()]

    @property
    def names_columns(self) -> bool:
        """Whether `classes` has a key that is no label code or position."""
        return not all(re.fullmatch(r"-?\d+", key) for key in self.classes)


def meaning_of(names: tuple[str, ...], legend: Legend) -> Meaning:
    """The class indices of `names`, where "none" stands for no class."""
    indices = set()
    for name in names:
        if found := find(name, legend.names):
            indices.add(legend.names.index(found))
        elif name.lower() != "none":
            raise UcrgError(
                f"'{name}' is not a class of the study. {suggestion(name, [*legend.names, 'none'])}"
            )
    return tuple(sorted(indices))


def names_of(meaning: Meaning, legend: Legend) -> tuple[str, ...]:
    return tuple(legend.names[index] for index in meaning) or ("none",)
