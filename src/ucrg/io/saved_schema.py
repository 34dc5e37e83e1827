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


_Groups = tuple[tuple[int, ...], ...]
_Plain = _Gate | _Table | _Selection | _Knora


class _Distinction(Record):
    groups: _Groups
    sources: tuple[int, ...]
    fuser: Annotated[_Plain, Field(discriminator="kind")]


class _Partial(Record):
    kind: Literal["partial"]
    groups: tuple[_Groups, ...]
    reliability: _Reliability
    distinctions: tuple[_Distinction, ...]


class _Scales(Record):
    voxel: float
    shape_levels: int
    texture: bool
    attributes: tuple[str, ...]


class _Kernel(Record):
    mean: PackedFloats
    scale: PackedFloats
    centres: PackedFloats
    heights: PackedFloats
    places: Floats
    radius: float


class _Member(Record):
    trees: _Trees | None
    kernel: _Kernel | None
    linear: _Perceptron | None
    first: int
    offset: float
    weight: float


class _Ensemble(Record):
    members: tuple[_Member, ...]
    seen: tuple[bool, ...]
    needs_agreement: bool


class _Familiarity(Record):
    rows: Counts
    whitener: _Perceptron


class _HeldOut(Record):
    best_source: str | None
    source: float | None
    smoothed: float | None
    auto: float
    by_plot: tuple[float, ...]


class _Auto(Record):
    kind: Literal["auto"]
    class_count: int
    groups: tuple[_Groups, ...]
    base: Annotated[_Plain | _Partial, Field(discriminator="kind")] | None
    scales: _Scales | None
    smoothing: Floats
    from_plots: _Ensemble | None
    from_answers: _Ensemble | None
    sharpness: float
    shares_decisions: bool = True
    familiar: tuple[_Familiarity, ...]
    held_out: _HeldOut | None


class _Refiner(Record):
    pair: tuple[int, int]
    threshold: float | None
    network: _Perceptron | None


class _Fusion(Record):
    method: str
    temperatures: tuple[float, ...] | None
    fuser: Annotated[_Auto | _Plain | _Partial, Field(discriminator="kind")]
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
    groups: _Groups | None


class _Declared(Record):
    preset: str | None
    label_field: str | None
    confidence_field: str | None
    array: str | None
    classes: dict[str, tuple[str, ...]]
    rest: tuple[str, ...] | None
    kind: str | None
    full_scale: float | None
    abstain_where_zero: tuple[str, ...]
    check_mapping: bool
    check_order: bool
    offset: tuple[float, float, float] | None
    max_distance: float | None
    in_cloud: bool
    holds_only: tuple[str, ...] | None = None


class SavedModel(Record):
    sources: dict[str, _Reading]
    classes: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...] | None
    trained_sources: dict[str, str]
    declared: dict[str, _Declared] = {}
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
