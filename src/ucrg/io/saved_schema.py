"""The formats `ucrg-model` and `ucrg-source`, as docs/model-format.md describes them.

These classes are the files, and nothing else. The library's own are filled from them by attribute,
and may change freely. A change here needs a new format version, and a migration.
"""

from typing import Annotated, Literal

from pydantic import Field

from ucrg.core.record import Counts, Floats, PackedBytes, PackedFloats, PackedIndices, Record


class _Setting(Record):
    temperature: float
    global_share: float
    gap_threshold: float
    shrinkage: float


class _Reliability(Record):
    by_class: Floats
    support: Counts


class _Perceptron(Record):
    centre: PackedFloats
    spread: PackedFloats
    layers: tuple[PackedFloats, ...]


class _Trees(Record):
    inputs: int
    outputs: int
    splits: PackedIndices
    thresholds: PackedFloats
    leaves: PackedFloats


class _Gate(Record):
    reliability: _Reliability
    kind: Literal["gate"]
    setting: _Setting


class _Table(Record):
    reliability: _Reliability
    kind: Literal["table"]
    table: Floats


class _Selection(Record):
    reliability: _Reliability
    kind: Literal["selection"]
    per_class: bool


class _Knora(Record):
    reliability: _Reliability
    kind: Literal["knora"]
    points: PackedFloats
    correct: PackedBytes


class _Scales(Record):
    voxel: float
    crowded: float
    shape_levels: int


class _Correction(Record):
    linear: _Perceptron
    trees: _Trees
    whitener: _Perceptron
    seen: tuple[bool, ...]


class _Evidence(Record):
    held_out: str
    points: int
    best_source: int
    source: float
    tuned: float
    smoothed: float
    corrected: float


class _Auto(Record):
    reliability: _Reliability
    kind: Literal["auto"]
    settings: tuple[_Setting, ...]
    scales: _Scales | None
    smoothing: Floats
    correction: _Correction | None
    share: float
    usual_noise: float
    sharpness: float
    evidence: _Evidence | None


class _Refiner(Record):
    pair: tuple[int, int]
    threshold: float | None
    network: _Perceptron | None


class _Fusion(Record):
    method: str
    temperatures: tuple[float, ...] | None
    fuser: Annotated[_Auto | _Gate | _Table | _Selection | _Knora, Field(discriminator="kind")]
    refiner: _Refiner | None
    suspected: tuple[int, ...]


class _Smoothness(Record):
    spacing: float
    distances: tuple[float, ...]
    disagreement: tuple[float, ...]
    noise: tuple[float, ...]


class _Reading(Record):
    kind: str
    numbering: str | None
    full_scale: float
    fields: tuple[str, ...] | None
    smoothness: _Smoothness | None


class SavedModel(Record):
    sources: dict[str, _Reading]
    classes: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...] | None
    trained_sources: dict[str, str]
    fusion: _Fusion


class _Recipe(Record):
    seed: int
    class_weights: dict[str, float]
    fields: tuple[str, ...]
    height: bool
    steps: int | None
    kind: str


class _SeenCloud(Record):
    name: str
    points: int
    marks: tuple[int, ...]


class _Boosted(Record):
    voxel: float
    levels: int
    needs_height: bool
    field_count: int
    trees: _Trees


class _Network(Record):
    architecture: str
    classes: int
    voxel: float
    needs_height: bool
    field_count: int
    centre: Floats
    spread: Floats


class SavedSource(Record):
    recipe: _Recipe
    classes: tuple[str, ...]
    noise_codes: tuple[int, ...]
    seen: tuple[_SeenCloud, ...]
    fingerprint: str
    trees: _Boosted | None
    network: _Network | None
