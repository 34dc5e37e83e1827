"""What known tools write. A preset only fills in keys that the study could state itself.

Tools and studies divide a forest differently, so both are described by the same few parts, and a
tool's class becomes every class of the study with which it shares a part.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ucrg.align.spec import SourceSpec
from ucrg.core.errors import listing
from ucrg.core.legend import Legend
from ucrg.core.names import find, plain
from ucrg.io.base import PointFile

_WOOD, _TREE, _NON_TREE = "stem branch", "stem branch foliage", "ground understory debris"
_PARTS_BY_NAME = {
    "ground|terrain|soil|floor": "ground",
    "(low|medium)veg(etation)?|understore?y|undergrowth|shrubs?": "understory",
    "lowerobjects?": "understory debris",
    "cwd|(coarsewoody)?debris|deadwood": "debris",
    "woody?": _WOOD,
    "stems?|stempoints|trunks?": "stem",
    "(woody)?branch(es)?": "branch",
    "crown|canopy|foliage|leaf|leaves|needles|livebranch(es)?|highveg(etation)?": "foliage",
    "veg(etation)?": "understory foliage",
    "trees?": _TREE,
    "nontree": _NON_TREE,
    "buildings?": "building",
    "water": "water",
    "bridges?": "bridge",
    "lastingabove": "lasting",
    "unclassified|other": "other",
}


@dataclass(frozen=True)
class _Output:
    """One form of a tool's output: what marks a file as it, and what its codes or columns mean."""

    parts: Mapping[str | int, str] = field(default_factory=dict)
    label_field: str | None = None
    confidence_field: str | None = None
    array: str | None = None
    rest: str | None = None
    file_name: str = ""
    numbering: str | None = None
    """What unlisted codes are: "indices" into the study's classes, or the study's "codes"."""


_LIDAR_HD = {
    (1, "unclassified"): "other",
    (2, "ground"): "ground",
    (5, "vegetation"): f"understory {_TREE}",
    (6, "building"): "building",
    (9, "water"): "water",
    (17, "bridge"): "bridge",
    (64, "lasting_above"): "lasting",
}
_FSCT = ("ground", "understory foliage", "debris", _WOOD)
_TREE_IDS = ("treeID", "labels", "3")

PRESETS: Mapping[str, tuple[_Output, ...]] = {
    "3dsem": (
        _Output(array="probs"),
        _Output(label_field="Classification", confidence_field="confidence"),
    ),
    "forainet": (
        _Output(dict(enumerate(("understory", "ground", "stem", "foliage", "branch"))), "preds"),
    ),
    "forestformer3d": (_Output({-1: "", 0: "ground", 1: _WOOD, 2: "foliage"}, "semantic_pred"),),
    "fsct": (
        _Output(dict(enumerate(("", *_FSCT))), "label", file_name="cleaned"),
        _Output(dict(enumerate(_FSCT)), "label"),
    ),
    "kpconv": (_Output(label_field="preds", numbering="codes"), _Output()),
    "myria3d": (
        _Output({name: parts for (_, name), parts in _LIDAR_HD.items()}),
        _Output(
            {code: parts for (code, _), parts in _LIDAR_HD.items()},
            "PredictedClassification",
            numbering="codes",
        ),
        _Output(),
    ),
    "open3d-ml": (_Output(),),
    "pointcept": (_Output(numbering="indices"),),
    "pointstowood": (
        _Output({"pwood": _WOOD}, rest="foliage"),
        *(_Output({0: "foliage", 1: _WOOD}, name) for name in ("prediction", "label")),
    ),
    "randla-net": (_Output(label_field="pred", numbering="codes"), _Output()),
    "segmentanytree": (_Output({0: _NON_TREE, 1: _TREE}, "PredSemantic"),),
    "treelearn": (
        _Output({0: _TREE, 1: _NON_TREE}, array="semantic_prediction_logits"),
        _Output({2: _NON_TREE, 4: _TREE}, "classification"),
        *(_Output({0: _NON_TREE}, name, rest=_TREE) for name in _TREE_IDS),
    ),
}


def expand(spec: SourceSpec, file: PointFile, legend: Legend) -> SourceSpec:
    """`spec` with its preset turned into plain keys for `file`. Keys that it states win."""
    if spec.preset is None:
        return spec
    forms = PRESETS[spec.preset]
    if spec.label_field:
        forms = tuple(form for form in forms if form.label_field) or forms
    elif all(find(name, file.fields) for name in legend.names):
        return spec  # A column per class says more than any label.
    output = next((form for form in forms if _describes(form, spec, file, legend)), None)
    if output is None:
        wanted = [form.label_field or form.array or listing(form.parts) for form in forms]
        raise file.fault(
            f"it has the fields {listing(file.fields)}, but the preset '{spec.preset}' expects "
            f"{' or '.join(wanted)}. Check the path, or drop the preset and give classes."
        )

    classes: dict[str, tuple[str, ...]] = {}
    if output.numbering == "codes":
        classes = {str(code): ("none",) for code in legend.ignore}
        classes |= {str(code): (name,) for name, own in legend.classes.items() for code in own}
    elif output.numbering == "indices":
        classes = {str(index): (name,) for index, name in enumerate(legend.names)}
    unknown = [name for name in legend.names if not _parts_of(name)]
    for key, parts in output.parts.items():
        if str(key) in spec.classes or (isinstance(key, str) and not find(key, file.fields)):
            continue
        names = _classes_sharing(parts, legend)
        if parts and unknown and str(key) not in classes and len(names) != 1:
            raise file.fault(
                f"the preset '{spec.preset}' does not know whether its {key} ({parts}) is the "
                f'study\'s {listing(unknown)}. Say so with classes = {{ {key} = "..." }}.'
            )
        classes[str(key)] = names or classes.get(str(key), ("none",))
    filled = {
        "label_field": output.label_field,
        "confidence_field": output.confidence_field and find(output.confidence_field, file.fields),
        "array": output.array,
        "rest": output.rest and (_classes_sharing(output.rest, legend) or ("none",)),
    }
    stated = {key: value for key in filled if (value := getattr(spec, key)) is not None}
    return spec.updated(**filled | stated, classes=classes | spec.classes)


def recognise(file: PointFile) -> str | None:
    """The tool whose own field names `file` has, if they are unmistakable."""
    marks = {
        "forainet": ("preds", "gt"),
        "forestformer3d": ("semantic_pred", "instance_pred"),
        "myria3d": ("PredictedClassification",),
        "pointstowood": ("pwood",),
        "segmentanytree": ("PredSemantic",),
        "treelearn": ("semantic_prediction_logits[0]",),
    }
    if file.path.parent.name.endswith("_FSCT_output"):
        return "fsct"
    found = (tool for tool, names in marks.items() if all(find(n, file.fields) for n in names))
    return next(found, None)


def _describes(output: _Output, spec: SourceSpec, file: PointFile, legend: Legend) -> bool:
    if output.file_name not in file.path.stem:
        return False
    if output.label_field:
        return bool(find(spec.label_field or output.label_field, file.fields))
    if output.array:
        return output.array in file.tables
    found = [parts for key, parts in output.parts.items() if find(str(key), file.fields)]
    if len(found) == len(output.parts):
        return True
    # Some of the columns will do if they reach every class.
    return {name for parts in found for name in _classes_sharing(parts, legend)} == {*legend.names}


def _parts_of(class_name: str) -> set[str]:
    found = (p for pattern, p in _PARTS_BY_NAME.items() if re.fullmatch(pattern, plain(class_name)))
    return set(next(found, "").split())


def _classes_sharing(parts: str, legend: Legend) -> tuple[str, ...]:
    return tuple(name for name in legend.names if _parts_of(name) & set(parts.split()))
