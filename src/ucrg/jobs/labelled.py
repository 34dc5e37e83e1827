"""Reading labelled clouds into memory, for training and for calibration alike."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ucrg.align.fields.layout import field_named, find_field
from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.labelled import LabelledPoints
from ucrg.core.labels import Labels
from ucrg.core.points import Points
from ucrg.geometry.blocks import FEW_LABELS, Selector, choose_blocks
from ucrg.geometry.heights import with_mixed_height
from ucrg.geometry.regions import SAMPLED
from ucrg.geometry.terrain import Terrain
from ucrg.io.base import Chunk


def share_to_keep(total: int, max_points: int | None) -> float:
    """A cloud that is hardly over the limit is kept whole."""
    return max_points / total if max_points and total * 0.8 > max_points else 1.0


def require_height_field(clouds: Sequence[CloudInput]) -> None:
    """A height field that none of the labelled clouds has is taken for a slip of the pen."""
    if name := clouds[0].height_field:
        files = [cloud.scan().file for cloud in clouds]
        if not any(find_field(file, name) for file in files):
            field_named(files[0], name, "height_field")


def read_labelled(
    reader: CloudReader,
    share: float,
    on_batch: Callable[[Points], None],
    check: Callable[[Mapping[str, Array], Array], None] | None = None,
    surroundings: bool = True,
) -> LabelledPoints:
    """About `share` of a cloud, without its noise.

    If the cloud comes with answers, they are its labels, and its label field is not read.

    Args:
        on_batch: Is shown every point, whether or not it is kept.
        check: Is shown each batch's sources as they were written, with its labels.
        surroundings: Whether points without a label are kept too.
    """
    if not reader.scan.file.count:
        raise reader.scan.file.fault("it has no points. Take it out of the study.")
    blocks = _plan_blocks(reader, share) if share < 1 else None
    terrain, parts, labels_of = Terrain(), [], _label_source(reader)
    labels: list[Array] = []

    def watch(chunk: Chunk, values: Mapping[str, Array]) -> Array | None:
        labels.append(labels_of(chunk))
        if check:
            check(values, labels[-1])
        return labels[-1] if check else None

    for chunk, points in reader.batches(watcher=watch):
        on_batch(points)
        if reader.height:
            terrain.add(points.coordinates)
        rows = blocks(points.coordinates) if blocks else np.arange(len(chunk))
        rows = rows[~reader.noise.mask(chunk)[rows]]
        rows = rows if surroundings else rows[labels[-1][rows] != NO_CLASS]
        parts.append(points if len(rows) == len(points) else points.take(rows))
        labels[-1] = labels[-1][rows]
    reader.reference.require_known_codes()
    points = Points.join(parts)
    points = with_mixed_height(points, terrain) if reader.height else points
    groups = [file.decoder.reading.groups for file in reader.aligned.files.values()]
    return LabelledPoints.of_plot(
        points, np.concatenate(labels), reader.reference.class_count, groups
    )


def _label_source(reader: CloudReader) -> Callable[[Chunk], Array]:
    """Gives the (N,) labels of each chunk in turn, for one pass over the cloud."""
    answers, seen = reader.cloud.answers, 0
    if answers is None:
        return reader.reference.labels

    def labels_of(chunk: Chunk) -> Array:
        nonlocal seen
        own, seen = answers.within(seen, len(chunk)), seen + len(chunk)
        return own.column(len(chunk))

    return labels_of


def _plan_blocks(reader: CloudReader, share: float) -> Selector:
    """Blocks that hold about `share` of a labelled cloud, from one pass over it."""
    scan, count, parts = reader.scan, reader.scan.file.count, []
    labels_of = _label_source(reader)
    for chunk in scan.file.chunks():
        labels = Labels.of_column(labels_of(chunk)).sample_each_class(2 * FEW_LABELS)
        even = np.arange(0, len(chunk), count // SAMPLED + 1)
        parts.append((scan.xyz_at(chunk, even), scan.xyz_at(chunk, labels.rows), labels.classes))
    sample, labelled, classes = map(np.concatenate, zip(*parts, strict=True))
    return choose_blocks(sample, labelled, classes, count, int(share * count))
