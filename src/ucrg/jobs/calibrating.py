"""Reading labelled clouds whole, with their sources, and fitting a model on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ucrg.align.aligned import Aligned
from ucrg.align.decoder import UnknownCodesError
from ucrg.align.heights import Heights, require_height_field
from ucrg.align.mapping_check import MappingCheck
from ucrg.align.order_check import PlotOrder
from ucrg.align.scan import Scan
from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.labelled import LabelledPoints
from ucrg.core.pool import Pool
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.fusion.auto.sampling import max_calibration_points
from ucrg.fusion.methods import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.geometry.blocks import Blocks
from ucrg.geometry.regions import SAMPLED
from ucrg.io.base import Chunk
from ucrg.jobs.reference import Reference
from ucrg.model.model import Model
from ucrg.study.study import Study

FOR_DEGREES = ", or use a method that ignores where points are, such as tuned"


@dataclass(frozen=True)
class Plots:
    """Clouds that were read with their labels, in the order of the paths asked for."""

    readings: Mapping[str, Reading]
    calibrations: Sequence[LabelledPoints]
    records: Sequence[AlignedCloud]


def fit_plots(
    study: Study, options: FusionOptions, progress: Progress
) -> tuple[Model, Sequence[AlignedCloud]]:
    """Fit on the study's calibration clouds. Nothing of its query clouds is opened."""
    legend = study.legend
    limit = (
        max_calibration_points(len(study.sources), len(legend))
        if options.chosen_method == "auto"
        else None
    )
    plots = read_plots(study, study.clouds("calibration"), progress, options.uses_geometry, limit)
    calibration = LabelledPoints.join(plots.calibrations)
    readings, records = plots.readings, plots.records
    del plots  # Its arrays have been copied.
    if (calibration.labels == NO_CLASS).all():
        raise study.fault(
            "its calibration clouds have no labelled point. Check label_field and ignore."
        )
    progress.calibrated(readings, records)
    progress.begin(f"Fitting {options.chosen_method}")
    fusion = fit_fusion(calibration, legend.names, options)
    codes = tuple(legend.classes.values())
    return Model(sources=readings, classes=legend.names, codes=codes, fusion=fusion), records


def read_plots(
    study: Study,
    clouds: Sequence[Path],
    progress: Progress,
    measured: bool,
    limit: int | None = None,
    readings: Mapping[str, Reading] | None = None,
    drawn: bool = False,
) -> Plots:
    """Read `clouds`: located if they are to be `measured` or `drawn`; in part if over `limit`.

    Without `readings` these are calibration clouds: they settle how each source is read, and its
    row order and class mapping are checked against their labels.
    """
    study.refuse_shared_files(clouds)
    scans = [study.scan(cloud) for cloud in clouds]
    layouts = [study.layouts(scan, readings or {}) for scan in scans]
    order = None if readings else PlotOrder()
    checked = [n for n, spec in study.file.sources.items() if spec.check_mapping and not readings]
    readings = readings or study.infer_reading(layouts)
    waiting = [study.align(scan, readings, own) for scan, own in zip(scans, layouts, strict=True)]
    for scan in scans:
        study.refuse_training_cloud(scan.file.path)
        if measured:
            scan.require_metric("this method", FOR_DEGREES)
    if measured:
        require_height_field(scans, study.file.clouds.height_field)
    checks = {name: MappingCheck(waiting[0].files[name].decoder) for name in checked}
    total = sum(scan.file.count for scan in scans)
    del scans, layouts  # Each holds its first points.

    progress.begin("Reading labelled plots", total)
    share = limit / total if limit and total * 0.8 > limit else 1.0
    calibrations, records = [], []
    try:
        while waiting:
            aligned = waiting.pop(0)
            located, file = measured or drawn, aligned.scan.file
            calibrations.append(_read(study, aligned, located, share, checks, order, progress))
            records.append(
                AlignedCloud(cloud=str(file.path), points=file.count, sources=aligned.alignments)
            )
    except UnknownCodesError:
        _check_mappings(checks)  # Codes that are one off get the mapping that mends them.
        raise
    if order:
        for fault in order.faults():
            raise fault
        readings = order.with_smoothness(readings)
    _check_mappings(checks)
    return Plots(readings, calibrations, records)


def _check_mappings(checks: Mapping[str, MappingCheck]) -> None:
    for name, mapping in checks.items():
        mapping.check(name)


def _read(
    study: Study,
    aligned: Aligned,
    located: bool,
    share: float,
    checks: Mapping[str, MappingCheck],
    order: PlotOrder | None,
    progress: Progress,
) -> LabelledPoints:
    scan = aligned.scan
    if not scan.file.count:
        raise scan.file.fault("it has no points. Take it out of the study.")
    reference = Reference(study, scan)
    heights = Heights(scan, study.file.clouds.height_field, located)
    blocks = plan_blocks(scan, reference, share) if share < 1 else None
    labels: list[Array] = []

    def watch(chunk: Chunk, values: Mapping[str, Array]) -> Array | None:
        labels.append(reference.labels(chunk))
        for name, mapping in checks.items():
            mapping.add(aligned.files[name].decoder, values[name], labels[-1])
        return labels[-1] if order else None

    pools = []
    for chunk, pool in aligned.pools(located=located, watcher=watch):
        rows = np.arange(len(chunk))
        if located and pool.xyz is not None:
            heights.see(reference.noise.hide(chunk, pool.xyz))
            rows = blocks.rows(pool.xyz) if blocks else rows
            pool = replace(pool, height=heights.stated(chunk))
        else:
            pool = Pool(pool.sources, pool.scores)
        rows = rows[~reference.noise.mask(chunk)[rows]]
        pools.append(pool if len(rows) == len(pool) else pool.take(rows))
        labels[-1] = labels[-1][rows]
        progress.advance(len(chunk))
    reference.require_known_codes()
    reference.require_independent()
    if order:
        order.add(scan.file.path, aligned.by_row, aligned.sample)
    pool = Pool.join(pools)
    if pool.xyz is not None and pool.height is not None:
        pool = replace(pool, height=heights.settled(pool.xyz, pool.height))
    return LabelledPoints.of_plot(pool, np.concatenate(labels))


def plan_blocks(scan: Scan, reference: Reference, share: float) -> Blocks:
    """Blocks that hold about `share` of a labelled cloud, from one pass over it."""
    count = scan.file.count
    step, xyz, labels = count // SAMPLED + 1, [], []
    for chunk in scan.file.chunks():
        xyz.append(scan.xyz_at(chunk, np.arange(0, len(chunk), step)))
        labels.append(reference.labels(chunk)[::step].copy())
    return Blocks(np.concatenate(xyz), np.concatenate(labels), count, int(share * count))
