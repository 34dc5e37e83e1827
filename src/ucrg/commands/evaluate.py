"""`ucrg evaluate`: scoring any labelled cloud against a reference."""

from pathlib import Path

import numpy as np

from ucrg.align.fields.layout import PREDICTIONS, field_named, find_layout
from ucrg.align.inputs import CloudInput, LabelField, SourceInput
from ucrg.align.reader import CloudReader
from ucrg.align.reference import count_codes, find_label_field
from ucrg.align.spec import SourceSpec
from ucrg.core.arrays import NO_CLASS
from ucrg.core.confusion import Confusion
from ucrg.core.legend import NOISE_CODES, Legend
from ucrg.core.metrics import Metrics
from ucrg.core.names import CLASS_FIELD, STANDARD_FIELD, find
from ucrg.core.reading import Reading
from ucrg.io.base import PointFile
from ucrg.io.formats import open_points
from ucrg.io.paths import AnyPath
from ucrg.study.schema import CloudsTable
from ucrg.study.study import Study


def score(
    prediction: AnyPath,
    reference: AnyPath | None = None,
    *,
    study: AnyPath | None = None,
    field: str | None = None,
    reference_field: str | None = None,
    ignore: tuple[int, ...] = (),
) -> Metrics:
    """Score the label codes in `prediction` against those in `reference`.

    The two may differ in format, point order and density. A point without a prediction is a miss.

    Args:
        reference: By default the predicted cloud itself, as when it is ucrg's output.
        study: Gives the classes and the label field. Without one, each code is a class.
        field: The predicted codes; by default `ucrg_class`, or in a file without it, whatever
            field a source's labels would be read from, or `classification`.
        reference_field: The true codes; by default the study's, or `classification`.
        ignore: Further codes of the reference that count nowhere.
    """
    predicted, truth = Path(prediction), Path(reference or prediction)
    file = Study.open(study).file if study else None
    keys = file.clouds if file else CloudsTable()
    wanted, scan = reference_field or keys.label_field, CloudInput(truth, (), keys.units).scan()
    labels = find_label_field(scan.file, wanted) or field_named(scan.file, wanted, "the reference")
    opened = open_points(predicted) if reference else scan.file
    field = field or _predicted_field(opened, alone=reference is None)
    if reference is None and field_named(opened, field or CLASS_FIELD, "the prediction") == labels:
        raise opened.fault(f"'{labels}' would be scored against itself. Name a reference cloud.")

    spec = SourceSpec(label_field=field, check_order=False)
    if file:
        classes, ignored = file.classes, {*keys.ignore, *ignore}
    else:  # Each code is a class.
        any_legend = Legend(classes={"0": [0], "1": [1]})
        own = find_layout(opened, spec, any_legend).label_field or ""
        codes = (_codes(scan.file, labels) | _codes(opened, own)) - {-1, NO_CLASS}
        classes = {str(code): (code,) for code in sorted(codes)}
        ignored = {-1, NO_CLASS, *ignore, *{*NOISE_CODES} - codes}
    kept = {name: [code for code in own if code not in ignore] for name, own in classes.items()}
    legend = Legend.checked(classes={n: own for n, own in kept.items() if own}, ignore=[*ignored])

    sources = {"prediction": SourceInput(predicted, spec, legend)}
    cloud = CloudInput(
        truth, legend.noise_codes, keys.units, None, LabelField(labels, legend), sources
    )
    reader = CloudReader(cloud, {"prediction": Reading(kind="labels", numbering="codes")})
    total = Confusion(np.zeros((len(legend), len(legend) + 1), np.int64))
    for chunk, points in reader.batches():
        total += Confusion.count(reader.reference.labels(chunk), points.votes[0], len(legend))
    reader.reference.require_known_codes()
    reader.reference.require_independent()
    if not total.counts.any():
        raise scan.file.fault(
            f"its field '{labels}' has no labelled point. Check the field's name."
        )
    return Metrics.of(total, legend.names)


def _predicted_field(file: PointFile, alone: bool) -> str | None:
    for name in (CLASS_FIELD, *PREDICTIONS, *[STANDARD_FIELD] * (not alone)):
        if found := find(name, file.fields):
            return found
    return CLASS_FIELD if alone else None


def _codes(file: PointFile, field: str) -> set[int]:
    if (codes := count_codes(file, field)) is None:
        raise file.fault(f"its field '{field}' does not hold class codes. Name another.")
    return set(codes) - set(NOISE_CODES if find(STANDARD_FIELD, [field]) else ())
