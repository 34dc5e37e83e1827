"""Reading labelled clouds whole, with their sources, and fitting a model on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ucrg.align.aligned import Aligned
from ucrg.align.audit import Audit
from ucrg.align.decoder import UnknownCodesError
from ucrg.align.heights import Heights, require_height_field
from ucrg.align.order_check import PlotOrder
from ucrg.align.scan import Scan
from ucrg.core.alignment import Plot
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.calibration import Calibration
from ucrg.core.pool import Pool
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.fusion.auto.sampling import most_points
from ucrg.fusion.methods import fit_fusion
from ucrg.fusion.options import Options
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
    calibrations: Sequence[Calibration]
    records: Sequence[Plot]


def fit_plots(study: Study, options: Options, progress: Progress) -> tuple[Model, Sequence[Plot]]:
    """Fit on the study's calibration clouds. Nothing of its query clouds is opened."""
    legend = study.legend
    most = most_points(len(study.sources), len(legend)) if options.chosen_method == "auto" else None
    plots = read_plots(study, study.clouds("calibration"), progress, options.uses_geometry, most)
    calibration = Calibration.join(plots.calibrations)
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
    most: int | None = None,
    readings: Mapping[str, Reading] | None = None,
    drawn: bool = False,
) -> Plots:
    """Read `clouds`: located if they are to be `measured` or `drawn`; in part if over `most`.

    Without `readings` these are calibration clouds: they settle how each source is read, and its
    row order and class mapping are checked against their labels.
    """
    study.refuse_shared_files(clouds)
    scans = [study.scan(cloud) for cloud in clouds]
    layouts = [study.layouts(scan, readings or {}) for scan in scans]
    order = None if readings else PlotOrder()
    audited = [n for n, spec in study.file.sources.items() if spec.check_mapping and not readings]
    readings = readings or study.judge(layouts)
    waiting = [study.align(scan, readings, own) for scan, own in zip(scans, layouts, strict=True)]
    for scan in scans:
        study.refuse_training_cloud(scan.file.path)
        if measured:
            scan.require_metric("this method", FOR_DEGREES)
    if measured:
        require_height_field(scans, study.file.clouds.height_field)
    audits = {name: Audit(waiting[0].feeds[name].decoder) for name in audited}
    total = sum(scan.file.count for scan in scans)
    del scans, layouts  # Each holds its first points.

    progress.begin("Reading labelled plots", total)
    share = most / total if most and total * 0.8 > most else 1.0
    calibrations, records = [], []
    try:
        while waiting:
            aligned = waiting.pop(0)
            located, file = measured or drawn, aligned.scan.file
            calibrations.append(_read(study, aligned, located, share, audits, order, progress))
            records.append(
                Plot(cloud=str(file.path), points=file.count, sources=aligned.alignments)
            )
    except UnknownCodesError:
        _check_mappings(audits)  # Codes that are one off get the mapping that mends them.
        raise
    if order:
        for fault in order.faults():
            raise fault
        readings = order.with_smoothness(readings)
    _check_mappings(audits)
    return Plots(readings, calibrations, records)


def _check_mappings(audits: Mapping[str, Audit]) -> None:
    for name, audit in audits.items():
        audit.check(name)


def _read(
    study: Study,
    aligned: Aligned,
    located: bool,
    share: float,
    audits: Mapping[str, Audit],
    order: PlotOrder | None,
    progress: Progress,
) -> Calibration:
    scan = aligned.scan
    if not scan.file.count:
        raise scan.file.fault("it has no points. Take it out of the study.")
    reference = Reference(study, scan)
    heights = Heights(scan, study.file.clouds.height_field, located)
    blocks = plan_blocks(scan, reference, share) if share < 1 else None
    labels: list[Array] = []

    def watch(chunk: Chunk, values: Mapping[str, Array]) -> Array | None:
        labels.append(reference.labels(chunk))
        for name, audit in audits.items():
            audit.add(aligned.feeds[name].decoder, values[name], labels[-1])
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
    return Calibration.of_plot(pool, np.concatenate(labels))


def plan_blocks(scan: Scan, reference: Reference, share: float) -> Blocks:
    """Blocks that hold about `share` of a labelled cloud, from one pass over it."""
    count = scan.file.count
    step, xyz, labels = count // SAMPLED + 1, [], []
    for chunk in scan.file.chunks():
        xyz.append(scan.xyz_at(chunk, np.arange(0, len(chunk), step)))
        labels.append(reference.labels(chunk)[::step].copy())
    return Blocks(np.concatenate(xyz), np.concatenate(labels), count, int(share * count))
