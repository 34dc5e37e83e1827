"""A trained source on disk: JSON for trees, safetensors for a network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import model_validator

from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError, needing
from ucrg.core.record import Record
from ucrg.core.rule import LocalRule
from ucrg.io.atomic import replacing, write_text
from ucrg.io.stored import SOURCE_FORMAT
from ucrg.sources.boosted import Boosted
from ucrg.sources.network_form import NetworkForm
from ucrg.sources.provenance import SeenCloud
from ucrg.sources.recipe import Recipe


class SourceCard(Record):
    recipe: Recipe
    classes: tuple[str, ...]
    noise_codes: tuple[int, ...] = ()
    """The values of `classification` that mark noise, and not one of the classes."""
    seen: tuple[SeenCloud, ...]
    fingerprint: str
    """Of the recipe, the legend and the training clouds."""
    trees: Boosted | None = None
    network: NetworkForm | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        sizes = [(t.trees.outputs, t.field_count) for t in [self.trees] if t]
        sizes += [(n.classes, n.field_count) for n in [self.network] if n]
        if sizes != [(len(self.classes), len(self.recipe.fields))]:
            raise ValueError("expected trees or a network, for these classes and fields")
        return self


@dataclass(frozen=True, eq=False)
class Trained:
    card: SourceCard
    weights: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def rule(self) -> LocalRule:
        if self.card.trees:
            return self.card.trees
        assert self.card.network is not None
        with needing("torch", f"a {self.card.recipe.kind} model"):
            from ucrg.sources.networks.predictor import NetworkRule
        return NetworkRule.of(self.card.network, self.weights)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A worker builds its own network, on its own device."""
        return Trained, (self.card, self.weights)

    def save(self, path: Path) -> None:
        text = SOURCE_FORMAT.text(self.card)
        if self.card.trees:
            write_text(path, text)
        else:
            _write_tensors(path, self.weights, text.encode(errors="backslashreplace").decode())

    @staticmethod
    def load(path: Path) -> "Trained":
        if not _holds_tensors(path):
            return Trained(SOURCE_FORMAT.load(SourceCard, path))
        weights, text = _read_tensors(path)
        return Trained(SOURCE_FORMAT.load(SourceCard, path, text), weights)


@dataclass(frozen=True)
class CheckpointFile:
    """Training state at `path`. It is resumed only by a run with the same `fingerprint`."""

    path: Path
    fingerprint: str

    def load(self) -> Mapping[str, Array] | None:
        state, fingerprint = _read_tensors(self.path) if self.path.exists() else ({}, "")
        return state if fingerprint == self.fingerprint else None

    def save(self, state: Mapping[str, Array]) -> None:
        _write_tensors(self.path, state, self.fingerprint)


def _holds_tensors(path: Path) -> bool:
    """safetensors begins with a 64-bit length, whose high bytes no text has."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] == bytes(4)


def _write_tensors(path: Path, tensors: Mapping[str, Array], note: str) -> None:
    from safetensors.numpy import save

    with replacing(path) as out:
        out.write(save(dict(tensors), {"ucrg": note}))


def _read_tensors(path: Path) -> tuple[dict[str, Array], str]:
    with needing("torch", "a network's file"):
        from safetensors import SafetensorError, safe_open
    try:
        with safe_open(path, "numpy") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return tensors, (file.metadata() or {}).get("ucrg", "{}")
    except (SafetensorError, TypeError) as error:
        raise UcrgError(
            f"{path}: not a whole safetensors file ({error}). {SOURCE_FORMAT.remedy}"
        ) from None
