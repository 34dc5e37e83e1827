"""What known tools write. A preset only fills in keys that the study could state itself.

Tools and studies divide a forest differently, so both are described by the same few parts, and a
tool's class becomes every class of the study with which it shares a part.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ucrg.align.fields import myria3d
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


def parts_of(class_name: str) -> set[str]:
    """The parts of a scene that a class of this name covers; none if the name is not known."""
    found = (p for pattern, p in _PARTS_BY_NAME.items() if re.fullmatch(pattern, plain(class_name)))
    return set(next(found, "").split())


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
    """What unlisted codes are: "indices" into the study's classes, or the study's "codes".

    "other codes" are the study's codes for the classes that `parts` do not reach.
    """
    column_prefix: str | None = None
    """What comes before the tool's own class name in each score column's name."""
    only_if: Callable[[PointFile, SourceSpec, Legend], bool] = lambda *_: True


def _has_one_vegetation_code(file: PointFile, spec: SourceSpec, legend: Legend) -> bool:
    """Whether it holds ASPRS codes with 5 for all vegetation, as from 3dsem's shipped models."""
    codes = find("Classification", file.fields)
    explained = spec.classes.keys() & {"0", "2"}
    return not (explained or (codes and np.isin(file.sample([codes]), (3, 4)).any()))


_VEGETATION = f"understory {_TREE}"
_LIDAR_HD: Mapping[str | int, str] = {
    code: _VEGETATION if name == "vegetation" else parts_of(name).pop()
    for code, name in myria3d.CLASSES.items()
}
_FSCT = ("ground", "understory foliage", "debris", _WOOD)
_TREE_IDS = ("treeID", "labels", "3")

PRESETS: Mapping[str, tuple[_Output, ...]] = {
    "3dsem": (
        _Output(array="probs"),
        _Output(column_prefix="prob_"),
        _Output(
            {2: "ground", 5: _VEGETATION, 6: "building"},
            "Classification",
            "confidence",
            numbering="other codes",
            only_if=_has_one_vegetation_code,
        ),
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
        _Output({name: _LIDAR_HD[code] for code, name in myria3d.CLASSES.items()}),
        _Output(_LIDAR_HD, "PredictedClassification", numbering="codes"),
        _Output(_LIDAR_HD, "confidence", numbering="other codes", only_if=myria3d.needs_its_labels),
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
    if not spec.preset and myria3d.needs_its_labels(file, spec, legend):
        spec = spec.updated(preset="myria3d") if myria3d.is_default_output(file) else spec
    if spec.preset is None:
        return spec
    forms = PRESETS[spec.preset]
    if spec.label_field:
        forms = tuple(form for form in forms if form.label_field) or forms
    elif all(find(name, file.fields) for name in legend.names):
        return spec  # A column per class says more than any label.
    forms = tuple(_with_columns(form, file, legend) for form in forms)
    output = next((form for form in forms if _describes(form, spec, file, legend)), None)
    if output is None:
        wanted = [
            form.label_field or form.array or form.column_prefix or listing(form.parts)
            for form in forms
        ]
        raise file.fault(
            f"it has the fields {listing(file.fields)}, but the preset '{spec.preset}' expects "
            f"{' or '.join(dict.fromkeys(wanted))}. Check the path, or drop the preset and give "
            "classes."
        )

    classes: dict[str, tuple[str, ...]] = {}
    if output.numbering in ("codes", "other codes"):
        classes = {str(code): ("none",) for code in legend.ignore}
        reached = classes_sharing(" ".join(output.parts.values()), legend)
        for name, own in legend.classes.items():
            whole = output.numbering == "codes" or name not in reached
            classes |= {str(code): (name,) for code in own if whole or code in output.parts}
    elif output.numbering == "indices":
        classes = {str(index): (name,) for index, name in enumerate(legend.names)}
    unknown = [name for name in legend.names if not parts_of(name)]
    for key, parts in output.parts.items():
        if str(key) in spec.classes or (isinstance(key, str) and not find(key, file.fields)):
            continue
        names = classes_sharing(parts, legend)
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
        "rest": output.rest and (classes_sharing(output.rest, legend) or ("none",)),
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
    if myria3d.is_default_output(file):
        return "myria3d"
    found = (tool for tool, names in marks.items() if all(find(n, file.fields) for n in names))
    return next(found, None)


def _with_columns(output: _Output, file: PointFile, legend: Legend) -> _Output:
    """With the parts of the columns that bear its prefix, if the study's classes are all known."""
    if not output.column_prefix or not all(map(parts_of, legend.names)):
        return output
    names = [name for name in file.fields if name.casefold().startswith(output.column_prefix)]
    parts: dict[str | int, str] = {name: " ".join(sorted(parts_of(name))) for name in names}
    if vegetation := find("vegetation", names):
        parts[vegetation] = _VEGETATION
    return replace(output, parts=parts)


def _describes(output: _Output, spec: SourceSpec, file: PointFile, legend: Legend) -> bool:
    if output.file_name not in file.path.stem or not output.only_if(file, spec, legend):
        return False
    if output.column_prefix:
        return len(output.parts) > 1
    if output.label_field:
        return bool(find(spec.label_field or output.label_field, file.fields))
    if output.array:
        return output.array in file.tables
    found = [parts for key, parts in output.parts.items() if find(str(key), file.fields)]
    if len(found) == len(output.parts):
        return True
    # Some of the columns will do if they reach every class.
    return {name for parts in found for name in classes_sharing(parts, legend)} == {*legend.names}


def classes_sharing(parts: str, legend: Legend) -> tuple[str, ...]:
    return tuple(name for name in legend.names if parts_of(name) & set(parts.split()))
