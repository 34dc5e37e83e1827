"""`ucrg evaluate`: scoring any labelled cloud against a reference."""

from pathlib import Path

import numpy as np

from ucrg.align.aligned import Aligned, SourceFile
from ucrg.align.decoder import Decoder
from ucrg.align.layout import PREDICTIONS, field_named, find_layout
from ucrg.align.reference import count_codes
from ucrg.core.confusion import Confusion
from ucrg.core.legend import NOISE_CODES
from ucrg.core.metrics import Metrics
from ucrg.core.names import find
from ucrg.core.reading import Reading
from ucrg.io.base import PointFile
from ucrg.io.formats import open_points
from ucrg.io.paths import AnyPath
from ucrg.jobs.output import CLASS_FIELD, STANDARD_FIELD
from ucrg.jobs.reference import Reference
from ucrg.study.schema import Source, StudyFile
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
    predicted, truth = open_points(Path(prediction)), Path(reference or prediction)
    file = Study.open(study).file if study else StudyFile(classes={"0": [0], "1": [1]})
    clouds = file.clouds.updated(label_field=reference_field or file.clouds.label_field)
    opened = Study(Path(study or truth), file.updated(clouds=clouds))
    scan = opened.scan(truth)
    labels = opened.label_field(scan) or field_named(scan.file, clouds.label_field, "the reference")
    if reference is None:
        predicted = scan.file
    field = field or _predicted_field(predicted, alone=reference is None)
    if (
        reference is None
        and field_named(predicted, field or CLASS_FIELD, "the prediction") == labels
    ):
        raise predicted.fault(f"'{labels}' would be scored against itself. Name a reference cloud.")

    classes = {name: [c for c in own if c not in ignore] for name, own in file.classes.items()}
    spec = Source(label_field=field)
    if not study:
        own = find_layout(predicted, spec, file.legend).label_field or ""
        codes = (_codes(scan.file, labels) | _codes(predicted, own)) - {*ignore, -1, 255}
        classes = {str(code): [code] for code in sorted(codes)}
    unscored = -1, 255, *(code for code in NOISE_CODES if str(code) not in classes)
    clouds = clouds.updated(ignore=[*{*clouds.ignore, *ignore, *(() if study else unscored)}])
    kept = {name: own for name, own in classes.items() if own}
    opened = Study(opened.path, file.updated(classes=kept, clouds=clouds))

    layout = find_layout(predicted, spec, opened.legend)
    decoder = Decoder(layout, Reading(kind="labels", numbering="codes"), spec, opened.legend)
    answers, k = Reference(opened, scan), len(opened.legend)
    total = Confusion(np.zeros((k, k + 1), np.int64))
    for chunk, pool in Aligned(scan, {"prediction": SourceFile(decoder)}).pools():
        total += Confusion.count(answers.labels(chunk), pool.votes[0], k)
    answers.require_known_codes()
    answers.require_independent()
    if not total.counts.any():
        raise scan.file.fault(
            f"its field '{labels}' has no labelled point. Check the field's name."
        )
    return Metrics.of(total, opened.legend.names)


def _predicted_field(file: PointFile, alone: bool) -> str | None:
    for name in (CLASS_FIELD, *PREDICTIONS, *[STANDARD_FIELD] * (not alone)):
        if found := find(name, file.fields):
            return found
    return CLASS_FIELD if alone else None


def _codes(file: PointFile, field: str) -> set[int]:
    if (codes := count_codes(file, field)) is None:
        raise file.fault(f"its field '{field}' does not hold class codes. Name another.")
    return set(codes) - set(NOISE_CODES if find(STANDARD_FIELD, [field]) else ())
