"""The lines that say what a source's codes or columns mean, as far as that can be known."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ucrg.align.fields.layout import Layout
from ucrg.align.fields.presets import classes_sharing, parts_of
from ucrg.align.scan import Scan
from ucrg.align.spec import UNKNOWN
from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError, listing
from ucrg.core.legend import MAX_CLASSES, NOISE_CODES, Legend
from ucrg.core.names import STANDARD_FIELD, find
from ucrg.io.formats import open_points
from ucrg.study.drafting.clouds import GROUND_FILTER_CODES, Cloud, first_codes
from ucrg.study.drafting.sample import CloudSample, Layer
from ucrg.study.drafting.sources import Source

Value = str | list[str] | dict[str, str | list[str]]

_FILES_LOOKED_AT = 5


@dataclass(frozen=True)
class Meanings:
    """A source's `keys` in the study, `comments` to stand above them, and a `note` to print.

    Attributes:
        is_usable: Whether a prediction was found in its files.
    """

    keys: Mapping[str, Value] = field(default_factory=dict)
    comments: tuple[str, ...] = ()
    note: str = ""
    is_usable: bool = True


class Interpreter:
    """With plots, a wrong order of classes is caught later, by the check of the mappings."""

    def __init__(self, legend: Legend, has_plots: bool) -> None:
        self._legend, self._has_plots = legend, has_plots
        self._samples: dict[Cloud, CloudSample] = {}
        self._ground = classes_sharing("ground", legend)
        self._others = [name for name in legend.names if name not in self._ground]

    def meanings(self, source: Source) -> Meanings:
        if source.preset:
            return Meanings({"preset": source.preset})
        if source.class_names:
            return self._by_name(source.class_names)
        if not source.file:
            return Meanings(comments=("Its files cannot be read. `ucrg check` says why.",))
        if not (layout := source.layout(source.file, len(self._legend))):
            return self._unusable(f"Its fields are {listing(source.file.fields, 30)}.")
        layers = self._layers(source, layout)
        if layout.is_subset:
            return self._of_subset(layers)
        if len(layout.columns) == 1:
            return self._of_probability(layers)
        if layout.columns:
            unused = dict.fromkeys(range(len(layout.columns)), Layer(0))
            return self._of_numbers(unused | layers, "column", {})
        return self._of_labels(source, layout, layers)

    def _layers(self, source: Source, layout: Layout) -> dict[int, Layer]:
        cloud = next(cloud for cloud, path in source.files.items() if path == layout.file.path)
        with suppress(UcrgError):  # `check` will explain.
            if cloud.count and (layout.axes or layout.file.count == cloud.count):
                sample = self._samples.setdefault(cloud, CloudSample(Scan.open(cloud.path)))
                return sample.layers(sample.choices(layout))
        return {}

    def _unusable(self, found: str) -> Meanings:
        advice = "To use it, add label_field and classes."
        return Meanings(
            comments=(found, advice),
            note="no prediction was found in it, so it is left out.",
            is_usable=False,
        )

    def _by_name(self, names: Mapping[str, str]) -> Meanings:
        legend = self._legend
        same = {column: find(name, legend.names) for column, name in names.items()}
        if {*same.values()} == {*legend.names}:
            return Meanings()
        left = [name for name in legend.names if name not in same.values()]
        knows_all = all(map(parts_of, left))

        def meaning(name: str) -> list[str]:
            shared = [c for c in classes_sharing(" ".join(parts_of(name)), legend) if c in left]
            if parts_of(name) >= {"understory", "foliage"} and not any(
                "stem" in parts_of(n) for n in names.values()
            ):
                shared += [c for c in classes_sharing("stem branch", legend) if c in left]
            is_absent = not left or (parts_of(name) and knows_all)
            return sorted({*shared}, key=legend.names.index) or ["none" if is_absent else UNKNOWN]

        return Meanings({"classes": {c: same[c] or meaning(name) for c, name in names.items()}})

    def _of_subset(self, layers: Mapping[int, Layer]) -> Meanings:
        if 1 not in layers:
            return self._unusable("Its files hold some points, and no prediction.")
        if layers[1].is_ground and self._ground:
            said = "its files hold only the ground points, as from a ground filter."
            return Meanings({"holds_only": [*self._ground]}, note=said)
        return Meanings(
            {"holds_only": UNKNOWN}, (f"Its files hold only {layers[1]}.", "Name their class.")
        )

    def _of_probability(self, layers: Mapping[int, Layer]) -> Meanings:
        if 1 in layers and layers[1].is_ground and self._ground:
            return Meanings(
                {"classes": {"0": [*self._ground]}},
                note="it is taken for the probability of ground.",
            )
        found = f" It is over a half at {layers[1]}." if 1 in layers else ""
        comments = [f"It has one probability.{found}", "Name its class."]
        keys: dict[str, Value] = {"classes": {"0": UNKNOWN}}
        if (leaves := classes_sharing("foliage", self._legend)) and len(self._legend) > 2:
            keys["rest"] = [*leaves]
            comments[1] += " `rest` is what it is opposed to; as it stands, it suits wood."
        return Meanings(keys, tuple(comments))

    def _of_labels(self, source: Source, layout: Layout, layers: dict[int, Layer]) -> Meanings:
        name = layout.label_field or ""
        for path in [*source.files.values()][:_FILES_LOOKED_AT]:
            with suppress(UcrgError):
                if name in (file := open_points(path)).fields:
                    codes = first_codes(file, name)
                    layers = {int(c): Layer(0) for c in codes if c.is_integer()} | layers
        layers = {code: layers[code] for code in sorted(layers) if code not in (-1, NO_CLASS)}
        if not 1 < len(layers) <= MAX_CLASSES:
            return self._unusable(f"Its field '{name}' has {len(layers):,} different values.")
        if not find(STANDARD_FIELD, [name]):
            return self._of_numbers(layers, "code", {})
        keys: dict[str, Value] = {"label_field": name}
        is_filter = {2} <= layers.keys() <= GROUND_FILTER_CODES
        if is_filter and self._ground and (layers[2].is_ground or not layers[2].has_heights):
            keys["classes"] = {"2": [*self._ground], **{str(c): "none" for c in NOISE_CODES}}
            said = "it is a ground filter's output, as PDAL writes it: class 2 is ground."
            return Meanings({**keys, "rest": self._others}, note=said)
        # It may be a copy of the truth, so nothing is assumed.
        return self._to_be_named(layers, "code", keys)

    def _of_numbers(self, layers: dict[int, Layer], noun: str, keys: dict[str, Value]) -> Meanings:
        legend = self._legend
        by_index = dict(enumerate(legend.names))
        by_code = {code: name for name, own in legend.classes.items() for code in own}
        used = [code for code in layers if code not in legend.ignore or code in by_index]
        numberings = [by_index] if noun == "column" else [by_index, by_code]
        stated = next((own for own in numberings if own.keys() == {*used}), None)
        if (
            noun == "code"
            and len(used) > 2
            and {*used} - by_index.keys()
            and {*used} <= by_code.keys()
        ):
            stated = by_code
        if stated and self._has_plots:
            return Meanings(comments=(f"Its {noun}s are taken to be {_listed(stated)}.",))
        ground = [code for code, layer in layers.items() if layer.is_ground]
        if stated and all(stated.get(code) in self._ground for code in ground):
            classes: dict[str, str | list[str]] = {str(c): n for c, n in stated.items()}
            said = f"its {noun}s are assumed to be {_listed(stated)}. Check that order."
            return Meanings({"classes": classes}, ("This order is assumed. Check it.",), said)
        if bands := self._by_height(layers):
            comments = (*_described(layers, noun), "So it is taken to cut by height.")
            said = (
                "by their heights, its "
                + f"{noun}s are "
                + "; ".join(f"{code} {' or '.join(names)}" for code, names in bands.items())
            )
            return Meanings(
                {"classes": {str(c): n for c, n in bands.items()}}, comments, f"{said}."
            )
        return self._to_be_named(layers, noun, keys)

    def _by_height(self, layers: Mapping[int, Layer]) -> dict[int, list[str]]:
        """For a tool that parts ground from the rest, or into ground, understory and trees."""
        ground = [code for code, layer in layers.items() if layer.is_ground]
        rest = sorted(layers.keys() - {*ground}, key=lambda code: layers[code].high)
        if len(ground) != 1 or not self._ground or not rest:
            return {}
        meanings = {ground[0]: [*self._ground]}
        shrubs = [*classes_sharing("understory", self._legend)]
        trees = [name for name in self._others if name not in shrubs]
        if len(rest) == 1:
            meanings[rest[0]] = self._others
        elif (
            len(rest) == 2
            and shrubs
            and trees
            and layers[rest[0]].is_understory
            and layers[rest[1]].is_above_understory
        ):
            meanings |= {rest[0]: shrubs, rest[1]: trees}
        return dict(sorted(meanings.items())) if len(meanings) == len(layers) else {}

    def _to_be_named(
        self, layers: Mapping[int, Layer], noun: str, keys: dict[str, Value]
    ) -> Meanings:
        classes: dict[str, str | list[str]] = {
            str(code): [*self._ground] if layer.is_ground and self._ground else UNKNOWN
            for code, layer in layers.items()
        }
        return Meanings({**keys, "classes": classes}, _described(layers, noun))


def _described(layers: Mapping[int, Layer], noun: str) -> tuple[str, ...]:
    return tuple(
        f"{noun.title()} {code}: {layer}." for code, layer in layers.items() if layer.share
    )


def _listed(meanings: Mapping[int, str]) -> str:
    return listing(f"{code} {name}" for code, name in meanings.items())
