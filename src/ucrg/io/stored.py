"""Saving and loading ucrg's own files. They hold only names and numbers, and run no code."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ucrg._version import __version__
from ucrg.core.errors import UcrgError
from ucrg.core.record import Record, problems
from ucrg.io import migrations
from ucrg.io.saved_schema import SavedModel, SavedSource

Stored = TypeVar("Stored", bound=Record)

FEATURES_VERSION = 1
"""Of what the learners are fed. It rises when the meaning of a feature changes."""


@dataclass(frozen=True)
class SavedFormat:
    """`migrations` lead from version 1 to the present one, whose keys are those of `schema`."""

    name: str
    schema: type[Record]
    migrations: Sequence[Callable[[migrations.Content], migrations.Content]]
    remedy: str

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def text(self, record: Record) -> str:
        saved = self.schema.model_validate(record, from_attributes=True).model_dump()
        versions = {"format_version": self.version, "features_version": FEATURES_VERSION}
        content = {"format": self.name, **versions, "ucrg_version": __version__, **saved}
        return json.dumps(content, indent=1, ensure_ascii=False) + "\n"

    def load(self, kind: type[Stored], path: Path, text: str | None = None) -> Stored:
        """From the file `path`, or the `text` that was taken from it."""
        content = _parsed(path, self.remedy, text)
        if not isinstance(content, dict) or content.pop("format", None) != self.name:
            raise UcrgError(f"{path}: not a {self.name} file. {self.remedy}")
        version = _known_version(path, content, "format_version", self.version)
        with _refusing_damage(path, self.schema, self.remedy):
            for migrate in self.migrations[version - 1 :]:
                content = migrate(content)
            _known_version(path, content, "features_version", FEATURES_VERSION)
            content.pop("ucrg_version", None)
            return kind.model_validate(self.schema.model_validate(content), from_attributes=True)


MODEL_FORMAT = SavedFormat(
    "ucrg-model",
    SavedModel,
    [migrations.model_from_version_1],
    "Use the model that `ucrg fit` or `ucrg run` wrote.",
)
SOURCE_FORMAT = SavedFormat(
    "ucrg-source",
    SavedSource,
    [migrations.source_from_version_1],
    "Use a file that `ucrg train` wrote.",
)


def load_record(kind: type[Stored], path: Path, remedy: str) -> Stored:
    """A small JSON file that has no versions."""
    with _refusing_damage(path, kind, remedy):
        return kind.model_validate(_parsed(path, remedy))


def _parsed(path: Path, remedy: str, text: str | None = None) -> Any:
    try:
        return json.loads(path.read_bytes() if text is None else text)
    except OSError as error:
        raise UcrgError(f"{path}: cannot be opened ({error.strerror}). {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise UcrgError(f"{path}: not a whole JSON file ({error}). {remedy}") from None


def _known_version(path: Path, content: migrations.Content, key: str, latest: int) -> int:
    if (version := content.pop(key, None)) not in range(1, latest + 1):
        raise UcrgError(
            f"{path}: it has {key.replace('_', ' ')} {version}, and ucrg {__version__} reads "
            f"versions up to {latest}. Upgrade ucrg."
        )
    return int(version)


@contextmanager
def _refusing_damage(path: Path, schema: type[Record], remedy: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise UcrgError(f"{path}: damaged. {problems(error, schema)}\n{remedy}") from None
    except UcrgError:
        raise
    except (
        LookupError,
        TypeError,
        AttributeError,
        ValueError,
        ArithmeticError,
    ) as error:  # In a migration.
        raise UcrgError(f"{path}: damaged ({error!r}). {remedy}") from None
