"""`ucrg evaluate`: scoring any labelled clouds against a reference."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ucrg.align.fields.layout import field_named, find_layout
from ucrg.align.inputs import CloudInput, LabelField, SourceInput
from ucrg.align.noise import Noise
from ucrg.align.reader import CloudReader
from ucrg.align.reference import Reference, count_codes, find_label_field
from ucrg.align.scan import Scan
from ucrg.align.spec import SourceSpec
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.errors import UcrgError, listing
from ucrg.core.legend import NOISE_CODES, Legend
from ucrg.core.metrics import Metrics, Score
from ucrg.core.names import CLASS_FIELD, STANDARD_FIELD, find
from ucrg.core.progress import SILENT, Progress
from ucrg.core.reading import Reading
from ucrg.engine.shared_points import SharedPoints
from ucrg.io.base import Chunk, PointFile
from ucrg.io.formats import open_points
from ucrg.io.paths import AnyPath
from ucrg.jobs.pairing import pair_up
from ucrg.model.classes import Classes, StatedClasses, whole_numbers
from ucrg.model.scoring import predicted_field, score_in_memory
from ucrg.study.schema import CloudsTable
from ucrg.study.study import Study


@dataclass(frozen=True)
class _Pair:
    """A reference cloud with its field of `labels`, and a prediction with how it is read."""

    truth: Path
    labels: str
    predicted: Path
    spec: SourceSpec


def score(
    prediction: Any,
    reference: Any = None,
    *,
    classes: StatedClasses | None = None,
    study: AnyPath | None = None,
    field: str | None = None,
    reference_field: str | None = None,
    ignore: Sequence[int] = (),
    progress: Progress = SILENT,
) -> Score:
    """Score the labels in `prediction` against those in `reference`: files, or both in memory.

    Files may differ in format, point order and density. A point without a prediction is a miss.
    Either may be a folder: files are paired by name, their counts are pooled, and a point that two
    tiles hold counts once. There, a cloud without labels or without a partner is left out.

    In memory, either is (N,) numbers or class names, where -1 is no label, or a `laspy.LasData`.
    The prediction may also be a `Decision`, or (N, K) scores.

    Args:
        reference: By default the predicted cloud itself, as when it is ucrg's output.
        classes: Names for class indices, or a dict from each name to its label codes. By default
            they are a decision's own, or else each value is a class.
        study: Gives the classes and the label field.
        field: The predicted codes; by default `ucrg_class`, or in a file without it, whatever
            field a source's labels would be read from, or `classification`.
        reference_field: The true codes; by default the study's, or `classification`.
        ignore: Further codes of the reference that count nowhere.
    """
    if study and classes is not None:
        raise UcrgError("the study gives the classes. Pass classes or study, not both.")
    file, ignore = Study.open(study).file if study else None, whole_numbers("ignore", ignore)
    keys = file.clouds if file else CloudsTable()
    stated = Classes.of(file.classes, keys.ignore) if file else None
    stated = stated if classes is None else Classes.of(classes)
    given = [prediction] if reference is None else [prediction, reference]
    if not any(are_paths := [isinstance(one, str | os.PathLike) for one in given]):
        truth_field = reference_field or keys.label_field
        return score_in_memory(prediction, reference, stated, ignore, field, truth_field, progress)
    if not all(are_paths):
        raise UcrgError(
            "one side is a path, and the other is in memory. Pass two paths, or read the file "
            "with laspy.read."
        )

    found = pair_up(Path(prediction), Path(reference) if reference else None)
    wanted, pairs, unscored = reference_field or keys.label_field, [], dict(found.unpaired)
    for truth, predicted in found.predictions.items():
        opened = CloudInput(truth, (), keys.units).scan().file
        if len(found.predictions) > 1 and (reason := _why_unlabelled(opened, wanted, keys, ignore)):
            unscored[str(truth)] = reason
        else:
            pairs.append(_pair(opened, wanted, predicted if reference else None, field))
    reasons = listing((f"{Path(path).name} ({why})" for path, why in unscored.items()), 6)
    if not pairs:
        raise UcrgError(f"no cloud has labels: {reasons}. Name a reference, or another field.")

    legend = _legend(pairs, stated, ignore)
    total = _confusion(pairs, legend, keys, keys.tiled or found.tiled, progress)
    if not total.counts.any():
        raise UcrgError(
            f"{pairs[0].truth}: its field '{pairs[0].labels}' has no labelled point. Check the "
            "field's name."
        )
    if unscored:
        progress.warn(f"not scored: {reasons}.")
    metrics = Metrics.of(total, legend.names)
    return Score(**dict(metrics), points=total.counts.sum(), clouds=len(pairs), unscored=unscored)


def _why_unlabelled(
    file: PointFile, wanted: str, keys: CloudsTable, ignore: Sequence[int]
) -> str | None:
    """As `run` judges a query cloud."""
    if not (labels := find_label_field(file, wanted)):
        return f"it has no field '{wanted}'"
    if len(codes := _codes(file, labels)) == 1:
        return f"its field '{labels}' is constant"
    return None if codes - {*keys.ignore, *ignore} else "it has no labelled point"


def _pair(truth: PointFile, wanted: str, predicted: Path | None, field: str | None) -> _Pair:
    labels = find_label_field(truth, wanted) or field_named(truth, wanted, "the reference")
    opened = open_points(predicted) if predicted else truth
    field = field or predicted_field(opened, alone=predicted is None)
    if predicted is None and field_named(opened, field or CLASS_FIELD, "the prediction") == labels:
        raise opened.fault(f"'{labels}' would be scored against itself. Name a reference cloud.")
    return _Pair(truth.path, labels, opened.path, SourceSpec(label_field=field, check_order=False))


def _legend(pairs: Sequence[_Pair], stated: Classes | None, ignore: Sequence[int]) -> Legend:
    if stated:
        classes, ignored = stated.legend.classes, {*stated.legend.ignore, *ignore}
    else:  # Each code is a class.
        any_legend, codes = Legend(classes={"0": [0], "1": [1]}), set()
        for pair in pairs:
            opened = open_points(pair.predicted)
            own = find_layout(opened, pair.spec, any_legend).label_field or ""
            codes |= _codes(open_points(pair.truth), pair.labels) | _codes(opened, own)
        codes -= {-1, NO_CLASS}
        classes = {str(code): (code,) for code in sorted(codes)}
        ignored = {-1, NO_CLASS, *ignore, *{*NOISE_CODES} - codes}
    kept = {name: [code for code in own if code not in ignore] for name, own in classes.items()}
    return Legend.checked(classes={n: own for n, own in kept.items() if own}, ignore=[*ignored])


def _confusion(
    pairs: Sequence[_Pair], legend: Legend, keys: CloudsTable, tiled: bool, progress: Progress
) -> Confusion:
    fields = {pair.truth: LabelField(pair.labels, legend) for pair in pairs}

    def is_labelled(scan: Scan, chunk: Chunk) -> Array:
        noise = Noise(scan.file, legend.noise_codes)
        return Reference(scan.file, fields[scan.file.path], noise).labels(chunk) != NO_CLASS

    total = Confusion(np.zeros((len(legend), len(legend) + 1), np.int64))
    scans = {path: partial(Scan.open, path, keys.units) for path in fields}
    with TemporaryDirectory() as scratch:
        shared = SharedPoints(scans, tiled, Path(scratch), is_labelled)
        progress.begin("Scoring", len(pairs))
        for pair in pairs:
            sources = {"prediction": SourceInput(pair.predicted, pair.spec, legend)}
            cloud = CloudInput(
                pair.truth, legend.noise_codes, keys.units, None, fields[pair.truth], sources
            )
            reader = CloudReader(cloud, {"prediction": Reading(kind="labels", numbering="codes")})
            in_buffer = shared.buffer_of(pair.truth, reader.scan)
            for chunk, points in reader.batches():
                truth = np.where(
                    in_buffer(chunk), np.uint8(NO_CLASS), reader.reference.labels(chunk)
                )
                total += Confusion.count(truth, points.votes[0], len(legend))
            reader.reference.require_known_codes()
            reader.reference.require_independent()
            progress.advance(1)
    return total


def _codes(file: PointFile, field: str) -> set[int]:
    if (codes := count_codes(file, field)) is None:
        raise file.fault(f"its field '{field}' does not hold class codes. Name another.")
    return set(codes) - set(NOISE_CODES if find(STANDARD_FIELD, [field]) else ())
