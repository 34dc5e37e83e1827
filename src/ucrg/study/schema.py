"""The keys of ucrg.toml, and the data sets whose keys are known."""

import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ucrg.align.fields.presets import PRESETS
from ucrg.align.spec import UNKNOWN, FieldName, OneOrMore, SourceSpec, meaning_of
from ucrg.align.stated import StatedUnits
from ucrg.core.axes import UP_AXES
from ucrg.core.errors import UcrgError, listing, require_choice
from ucrg.core.legend import Legend
from ucrg.core.names import toml_key
from ucrg.core.record import Record, problems
from ucrg.fusion.options import FusionOptions
from ucrg.io.units import METRES_PER, unit_name
from ucrg.sources.recipe import MODEL_KINDS, Recipe, TrainingOptions

Paths = Annotated[tuple[str, ...], OneOrMore]
Codes = Annotated[tuple[StrictInt, ...], OneOrMore]

DATA_SETS: dict[str, dict[str, Any]] = {
    "for-instance": {
        "classes": {"ground": [2], "low_vegetation": [1], "wood": [4, 6], "crown": [5]},
        "clouds": {"label_field": "classification", "ignore": [0, 3]},
    },
    "lin3d": {
        "classes": {"ground": [0], "lower_objects": [1], "wood": [2], "foliage": [3]},
        "clouds": {"label_field": "3", "protocol": "leave-one-plot"},
    },
}


class CloudsTable(Record):
    calibration: Paths = ()
    query: Paths = ()
    labels: Paths = ()
    training: Paths = ()
    split: str | None = None
    preset: str | None = None
    label_field: FieldName = "classification"
    ignore: Codes = ()
    score_query: bool = True
    height_field: FieldName | None = None
    unit: str | dict[str, str] | None = None
    up: str | dict[str, str] | None = None
    protocol: Literal["fixed", "leave-one-plot"] = "fixed"
    tiled: bool = False

    @field_validator("preset")
    @classmethod
    def _is_known(cls, preset: str | None) -> str | None:
        if preset is not None:
            require_choice("data set", preset, DATA_SETS)
        return preset

    @field_validator("unit", "up")
    @classmethod
    def _holds_known_words(cls, setting: Any, info: ValidationInfo) -> Any:
        def known(written: str) -> str:
            if info.field_name == "unit":
                require_choice("unit", word := unit_name(written), METRES_PER)
            else:
                require_choice("axis", word := written.lower().removeprefix("+"), UP_AXES)
            return word

        if isinstance(setting, dict):
            return {pattern: known(written) for pattern, written in setting.items()}
        return None if setting is None else known(setting)

    @property
    def units(self) -> StatedUnits:
        return StatedUnits(self.unit, self.up)


class SourceTable(SourceSpec, TrainingOptions):
    """A `[sources.NAME]` table. Without `path`, `files` or `model`, it is fields of the cloud."""

    path: str | None = None
    files: dict[str, str] = {}
    model: str | None = None
    """A file that `ucrg train` wrote, or a kind of model to train."""
    training: Paths = ()
    weight: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.model and (self.path or self.files):
            raise ValueError("a source comes from a model or from a path, not both")
        if self.holds_only and not (self.path or self.files):
            raise ValueError("holds_only needs the path of the files that hold those points")
        defaults = TrainingOptions().model_dump() | {"training": ()}
        stated = [key for key, default in defaults.items() if getattr(self, key) != default]
        if stated and self.model not in MODEL_KINDS:
            raise ValueError(
                f"'{stated[0]}' applies only with model = one of {listing(MODEL_KINDS)}"
            )
        return self

    @cached_property
    def spec(self) -> SourceSpec:
        """How its files are read. A model's own predictions are fresh, and in order."""
        if self.model:
            checked = self.check_mapping and self.model not in MODEL_KINDS
            return SourceSpec(classes=self.classes, check_mapping=checked, check_order=False)
        return SourceSpec(**self.model_dump(include={*SourceSpec.model_fields}))

    @property
    def recipe(self) -> Recipe:
        return Recipe(kind=self.model, **self.model_dump(include={*TrainingOptions.model_fields}))


class StudyFile(Record):
    classes: dict[str, Codes]
    clouds: CloudsTable = CloudsTable()
    sources: dict[str, SourceTable] = {}
    fusion: FusionOptions = FusionOptions()

    @model_validator(mode="before")
    @classmethod
    def _with_data_set(cls, table: Any) -> Any:
        clouds = table.get("clouds")
        if not isinstance(clouds, dict) or not (known := DATA_SETS.get(str(clouds.get("preset")))):
            return table
        return {"classes": known["classes"], **table, "clouds": known["clouds"] | clouds}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        try:
            legend = self.legend
        except ValidationError as error:
            raise ValueError(f"classes: {problems(error, Legend)}") from None
        unnamed = [n for n, s in self.sources.items() if any(UNKNOWN in c for c in s.class_lists)]
        if unnamed and UNKNOWN not in legend.names:
            raise ValueError(
                f"{listing(f'[sources.{toml_key(name)}]' for name in unnamed)}: it is not yet said "
                f'what a code or column means. Replace each "?" with one of '
                f'{listing(legend.names)}, with a list of them, or with "none".'
            )
        for name, spec in self.sources.items():
            try:
                if spec.preset is not None:
                    require_choice("preset", spec.preset, PRESETS)
                for names in spec.class_lists:
                    meaning_of(names, legend)
            except UcrgError as error:
                raise ValueError(f"sources.{name}: {error}") from None
        return self

    @property
    def legend(self) -> Legend:
        return Legend(classes=self.classes, ignore=self.clouds.ignore)

    @staticmethod
    def read(path: Path) -> "StudyFile":
        try:
            return StudyFile.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except OSError as error:
            raise UcrgError(
                f"{path}: the study cannot be opened ({error.strerror}). Check the path, or draft "
                "one with `ucrg init`."
            ) from None
        except UnicodeDecodeError:
            raise UcrgError(f"{path}: it is not UTF-8 text. Save the study as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise UcrgError(
                f"{path}: it is not valid TOML: {error}. Put text in straight quotes, and write "
                "paths with / and decimals with a point."
            ) from None
        except ValidationError as error:
            raise UcrgError(f"{path}: {problems(error, StudyFile)}") from None
