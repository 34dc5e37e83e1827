"""myria3d's output, which is known by its fields with or without the preset."""

import numpy as np

from ucrg.align.spec import SourceSpec
from ucrg.core.legend import Legend
from ucrg.core.names import find
from ucrg.io.base import PointFile

CLASSES = {
    1: "unclassified",
    2: "ground",
    5: "vegetation",
    6: "building",
    9: "water",
    17: "bridge",
    64: "lasting_above",
}


def is_default_output(file: PointFile) -> bool:
    """Whether it has what the shipped configuration saves: class codes in `confidence`."""
    codes = find("confidence", file.fields)
    names = {name.casefold().removeprefix("scalar_") for name in file.fields}
    if not (codes and "entropy" in names and names & {"building", "ground"}):
        return False
    values = np.nan_to_num(file.sample([codes]))
    return bool((values == np.rint(values)).all())


def needs_its_labels(file: PointFile, spec: SourceSpec, legend: Legend) -> bool:
    """Whether the saved probabilities are too few for the study, which does not ask for them."""
    if spec.label_field or spec.rest or spec.names_columns:
        return False
    return len(legend) > 2 or not any(find(name, file.fields) for name in legend.names)


def skipped_marks(
    file: PointFile, label_field: str | None, spec: SourceSpec, legend: Legend
) -> tuple[str, ...]:
    """The fields that are zero at skipped points, which keep the input's class: maybe the truth."""
    entropy, predicted = find("entropy", file.fields), find("PredictedClassification", file.fields)
    predicted = predicted or (find("confidence", file.fields) if is_default_output(file) else None)
    recognised = entropy and predicted and label_field in (None, predicted)
    if not (recognised or (spec.preset == "myria3d" and (entropy or label_field))):
        return ()
    scores = (find(name, file.fields) for name in (*legend.names, *CLASSES.values()))
    return tuple(dict.fromkeys(filter(None, (entropy, *scores))))
