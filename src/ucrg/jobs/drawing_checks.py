"""Drawing check points from a finished map, in one pass over its clouds."""

from functools import partial
from pathlib import Path

import numpy as np

from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, has_position
from ucrg.core.errors import UcrgError
from ucrg.core.progress import Progress
from ucrg.engine.shared_points import SharedPoints
from ucrg.evaluate.sampling import Sample, Sampler, cells_of
from ucrg.io.base import Chunk
from ucrg.io.check_codes import CHECK_COLUMN, CheckCode, short_digest
from ucrg.io.label_text import label_file_text
from ucrg.jobs.finished_map import FinishedMap, at_rows, numbered


def draw_checks(made: FinishedMap, n: int, seed: int, scratch: Path, progress: Progress) -> Sample:
    """Each of the sample's points is its cloud, its row, and x, y and z in the cloud's own system.

    Noise, training labels and a tile's buffer are no part of the map that is sampled.
    """

    def is_signal(scan: Scan, chunk: Chunk) -> Array:
        return ~Noise(scan.file, made.legend.noise_codes).mask(chunk)

    by_path = {cloud.path: partial(made.scan, cloud) for cloud in made.clouds}
    shared = SharedPoints(by_path, made.study.clouds.tiled, scratch, is_signal)
    sampler = Sampler(len(made.legend), n, seed)
    progress.begin("Sampling the map", sum(cloud.result.points for cloud in made.clouds))
    for index, cloud in enumerate(made.clouds):
        scan = made.scan(cloud)
        in_buffer = shared.buffer_of(cloud.path, scan)
        for first, chunk in numbered(scan):
            position = chunk.matrix(scan.axes)
            wanted = is_signal(scan, chunk) & has_position(position) & ~in_buffer(chunk)
            wanted[at_rows(made.training_rows[index], first, len(chunk))] = False
            rows = np.flatnonzero(wanted)
            labels, confidence = made.classes(scan, chunk), made.confidence(scan, chunk)
            sampler.add(
                cells_of(labels[rows], confidence[rows], len(made.legend)),
                np.column_stack([np.full(len(rows), index), first + rows, position[rows]]),
            )
            progress.advance(len(chunk))
    if not sampler.total:
        raise UcrgError(f"{made.root}: every point is noise or a training label: none to check.")
    return sampler.sample()


def check_file_text(made: FinishedMap, drawn: Sample) -> str:
    """A label file with no class yet, and the further column `check`."""
    sizes, places = drawn.sizes.tolist(), drawn.points[:, :2].astype(int).tolist()
    same = made.survey, short_digest(sizes), short_digest(places, 2)
    codes = [
        str(CheckCode(*same, turn, cloud, row, stratum, sizes[stratum], sum(sizes)))
        for turn, ((cloud, row), stratum) in enumerate(
            zip(places, drawn.strata.tolist(), strict=True)
        )
    ]
    names = [made.clouds[cloud].name for cloud, _ in places]
    return label_file_text(names, drawn.points[:, 2:], [""] * len(names), **{CHECK_COLUMN: codes})
