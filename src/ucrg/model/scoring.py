"""Scoring labels that are held in memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from ucrg.align.arrays import infer_array_readings, numbers, points_of
from ucrg.align.declared import Cloud, in_python_terms, is_cloud
from ucrg.align.fields.layout import PREDICTIONS, Layout, field_named
from ucrg.align.inputs import LabelField
from ucrg.align.matching.matchers import Matcher
from ucrg.align.memory import ScanInMemory, in_class_order
from ucrg.align.noise import Noise
from ucrg.align.reference import Reference
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError, listing
from ucrg.core.legend import MAX_CLASSES, NOISE_CODES, translate
from ucrg.core.metrics import Metrics, Score
from ucrg.core.names import CLASS_FIELD, STANDARD_FIELD, class_index, find
from ucrg.core.progress import Progress
from ucrg.io.base import PointFile
from ucrg.model.classes import NO_LABEL, Classes, as_words


def predicted_field(file: PointFile, alone: bool) -> str | None:
    """Where a cloud has its prediction. If it is `alone`, `classification` is the truth."""
    for name in (CLASS_FIELD, *PREDICTIONS, *[STANDARD_FIELD] * (not alone)):
        if found := find(name, file.fields):
            return found
    return CLASS_FIELD if alone else None


def score_in_memory(
    predicted: Any,
    truth: Any,
    classes: Classes | None,
    ignore: tuple[int, ...],
    field: str | None,
    truth_field: str,
    progress: Progress,
) -> Score:
    """As `ucrg.score`. Without `classes`, a decision has its own, or else each value is one."""
    if truth is None and not is_cloud(predicted):
        raise UcrgError("the true labels are missing. Pass them second: score(predicted, truth).")
    if isinstance(truth, Decision):
        raise UcrgError("the truth is a Decision. Pass that first: score(predicted, truth).")
    truth, scan = predicted if truth is None else truth, None
    with in_python_terms():
        if is_cloud(truth):
            scan = ScanInMemory.of_cloud(Cloud.of(truth), "the true cloud")
            truth_field = field_named(scan.file, truth_field, "reference_field")
        if is_cloud(predicted):
            predicted = _codes(predicted, field, scan, truth_field if predicted is truth else None)
    classes = classes or _own_classes(predicted)
    if scan:
        noise = Noise(scan.file, classes.noise_codes if classes else NOISE_CODES)
        truth = np.where(noise.mask(scan.all_points), np.nan, scan.all_points.column(truth_field))
    truth = _labels("the truth", truth)
    classes = classes or _classes_found(_labels("the prediction", predicted), truth, ignore)
    if scan and len(classes) > 1:
        reference = Reference(scan.file, LabelField(truth_field, classes.legend), noise)
        reference.labels(scan.all_points)
        reference.require_independent()

    classes = replace(classes, ignore=(*classes.ignore, *ignore))
    true = classes.indices("the truth", truth, len(truth))
    if (true == NO_CLASS).all():
        raise UcrgError("the truth has no labelled point: all are -1 or ignored.")
    confusion = Confusion.count(true, _votes(predicted, classes, true != NO_CLASS), len(classes))
    if _seems_numbered_otherwise(confusion):
        progress.warn(
            "the prediction and the truth seem to number the classes differently, as class "
            "indices and label codes do. Compare like with like, or pass the Decision."
        )
    kept = [c for c, own in enumerate(classes.labels) if {*own} - {*ignore}]
    confusion = confusion.merged(tuple((c,) for c in kept))
    metrics = Metrics.of(confusion, [classes.names[c] for c in kept])
    return Score(**dict(metrics), points=confusion.counts.sum())


def _codes(cloud: Any, field: str | None, truth: ScanInMemory | None, taken: str | None) -> Array:
    """The `cloud`'s predicted codes at the points of `truth`; if it is that, `taken` is true."""
    own = truth if truth and taken else ScanInMemory.of_cloud(Cloud.of(cloud), "the prediction")
    wanted = field or predicted_field(own.file, alone=bool(taken)) or CLASS_FIELD
    if (found := field_named(own.file, wanted, "the prediction")) == taken:
        raise own.file.fault(f"'{found}' would be scored against itself. Pass the true cloud too.")
    scan = truth or own
    layout, chunk = Layout(own.file, own.axes, label_field=found), scan.all_points
    matcher = Matcher(scan, layout, None, None, scan.file.count)
    codes = matcher.values(chunk, scan.xyz(chunk))[:, 0]
    matcher.finish()
    return (
        np.where(np.isin(codes, NOISE_CODES), np.nan, codes) if found == STANDARD_FIELD else codes
    )


def _own_classes(predicted: Any) -> Classes | None:
    """Those of a decision, or of a table of scores."""
    if isinstance(predicted, Decision) and predicted.classes:
        return Classes(predicted.classes, predicted.class_codes)
    scores = _scores(predicted)
    return None if scores is None else Classes(tuple(map(str, range(scores.shape[1]))))


def _scores(predicted: Any) -> Array | None:
    if isinstance(predicted, Decision):
        return predicted.scores
    if as_words(predicted) is not None:
        return None
    values = numbers("the prediction", predicted)
    return values if values.ndim == 2 and values.shape[1] > 1 else None


def _labels(name: str, given: Any) -> Array:
    """(N,) numbers or strings."""
    words = as_words(given)
    labels = numbers(name, given) if words is None else words
    if labels.ndim != 1:
        raise UcrgError(f"{name} has shape {labels.shape}, expected one label for each point.")
    return labels


def _classes_found(predicted: Array, truth: Array, ignore: tuple[int, ...]) -> Classes:
    """A class for each distinct label."""
    if (predicted.dtype.kind == "U") != (truth.dtype.kind == "U"):
        raise UcrgError("one side has class names, and the other numbers. Pass classes.")
    found = {*np.unique(predicted).tolist(), *np.unique(truth).tolist()}
    labels = sorted({own for own in found if own == own} - {*NO_LABEL, *ignore, "", "skip"})
    if truth.dtype.kind == "U" and len(labels) <= MAX_CLASSES:
        return Classes(tuple(labels))
    if len(labels) > MAX_CLASSES or not all(float(own).is_integer() for own in labels):
        raise UcrgError(
            f"found the labels {listing(labels, 4)}, expected up to {MAX_CLASSES} whole numbers. "
            "Pass each point's class, or a column of scores for each class."
        )
    return Classes(tuple(str(int(own)) for own in labels), tuple((int(own),) for own in labels))


def _votes(predicted: Any, classes: Classes, among: Array) -> Array:
    """(N,) uint8 indices into the `classes`, for the mask `among` at least."""
    scores, name = _scores(predicted), "the prediction"
    count = len(_labels(name, predicted) if scores is None else scores)
    if count != len(among):
        raise UcrgError(
            f"the prediction has {count:,} points, but the truth has {len(among):,}. Pass the "
            "same points, in the same order."
        )
    if scores is None:
        return classes.indices(name, predicted, count, among)
    if not isinstance(predicted, Decision):
        arrays = {"prediction": in_class_order(predicted, scores, classes.names)}
        return points_of(arrays, infer_array_readings(arrays), len(classes)).votes[0]
    numbered = tuple(map(str, range(scores.shape[1])))
    if predicted.classes in (None, numbered) and len(numbered) == len(classes):
        return predicted.labels
    names = enumerate(predicted.classes or numbered)
    moved = {c: class_index("the decision", own, classes.names) for c, own in names}
    return translate(predicted.labels, moved)[0]


def _seems_numbered_otherwise(confusion: Confusion) -> bool:
    """Whether the prediction is poor as it stands, but good with its classes paired otherwise."""
    counts = confusion.counts[:, :-1]
    paired = min(counts.max(axis=0).sum(), counts.max(axis=1).sum())
    commonest, total = counts.sum(axis=1).max(), counts.sum()
    return total >= 100 and paired > max(2 * counts.trace(), commonest + (total - commonest) / 3)
