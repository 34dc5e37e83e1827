"""The jobs behind `ucrg compare` and `ucrg select`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS, finite
from ucrg.core.errors import UcrgError, require_choice, suggestion
from ucrg.core.labelled import LabelledPoints
from ucrg.core.preview import Preview
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.buffers import find_overlaps, in_buffer, owned_hashes
from ucrg.engine.folder import OutputFolder, output_file, output_folder
from ucrg.evaluate.comparison import MAIN_TABLES, Comparison, MainTables, fit_method, run_episode
from ucrg.evaluate.experiments import EXPERIMENT_TABLES, EXPERIMENTS, Experiments
from ucrg.evaluate.protocols import Episode, EvaluationProtocol, leave_one_plot, select_shared
from ucrg.fusion.gate import GateSetting
from ucrg.fusion.options import METHODS, FusionOptions
from ucrg.fusion.tuning import Grid
from ucrg.io.paths import AnyPath, output_names
from ucrg.jobs.calibrating import read_plots
from ucrg.jobs.made_sources import SourceMaker, query_predictions, trained_paths
from ucrg.jobs.previews import preview_of
from ucrg.report.csv import table_csv
from ucrg.report.page import MAX_CLOUDS, comparison_page, preview_size
from ucrg.report.verdict import leading_method
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


def compare(
    studies: Sequence[AnyPath],
    out: AnyPath,
    methods: Sequence[str] = METHODS,
    *,
    leave_one_plot: bool = False,
    sources: Sequence[str] = (),
    refine: bool = False,
    select_shared: bool = False,
    experiments: Sequence[str] = (),
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> Comparison:
    """Score every method on every study, and write comparison.json, CSV tables and report.html.

    Args:
        leave_one_plot: Use that protocol for every study, whatever each says.
        sources: Use only these of each study's sources.
        refine: Add the shared gate with the refiner.
        select_shared: Select the shared setting from the fixed-split studies' calibration clouds,
            instead of taking the paper's.
        experiments: Any of "sweep", "ablation", "budgets", "audit", "pairs", "temperature", "all".
        **options: Keys of `[fusion]`. The gate's parameters change the shared setting.
    """
    opened, root = [_only(Study.open(study), sources) for study in studies], Path(out)
    methods = [*dict.fromkeys(methods), *["shared+refiner"] * refine]
    for method in methods:
        FusionOptions.checked(method=method.removesuffix("+refiner"))
    wanted = list(EXPERIMENTS) if "all" in experiments else list(dict.fromkeys(experiments))
    for name in wanted:
        require_choice("experiment", name, EXPERIMENTS)
    if not opened or not methods:
        raise UcrgError("a comparison needs a study and a method.")

    chosen, names = opened[0].options.overridden(**options), _names(opened)
    measured = "pairs" in wanted or any(m == "auto" or m.endswith("+refiner") for m in methods)
    tables = [*MAIN_TABLES, *(table for name in wanted for table in EXPERIMENT_TABLES[name])]
    results, page = root / "comparison.json", root / "report.html"
    made = []
    for study, name in zip(opened, names, strict=True):
        warn_of_passed_over_in(study, ("training", "calibration", "query"), progress)
        home = root / f"{name}.sources"
        made += [*trained_paths(study, home).values(), *query_predictions(study, home)]
    written = [results, *[page] * report, *(root / f"{table}.csv" for table in tables), *made]
    inputs = [path for study in opened for path in study.inputs()]

    with output_folder(root, written, inputs, overwrite) as folder:
        reader = _Reader(folder, progress, measured)
        protocols = [
            reader.protocol(study, name, study.options.overridden(**options), leave_one_plot)
            for study, name in zip(opened, names, strict=True)
        ]
        fixed = [protocol.episodes[0].calibration for protocol in protocols if protocol.fixed]
        shared = _selected(fixed, chosen) if select_shared else chosen.setting
        comparison = _compared(protocols, methods, wanted, shared, chosen.grid, progress)

        texts = {root / f"{name}.csv": table_csv(t) for name, t in comparison.tables.items()}
        older = folder.older_files([results, *[page] * report, *texts, *made, *inputs])
        comparison = comparison.updated(plots=reader.records, older_files=older)
        texts[results] = comparison.to_json()
        if report:
            progress.begin("Writing the report")
            previews = _previews(protocols[:MAX_CLOUDS], leading_method(comparison), shared)
            texts[page] = comparison_page(comparison, previews)
        for path, text in texts.items():
            folder.write_text(path, text)
    return comparison


def _compared(
    protocols: Sequence[EvaluationProtocol],
    methods: Sequence[str],
    experiments: Sequence[str],
    shared: GateSetting,
    grid: Grid,
    progress: Progress,
) -> Comparison:
    episodes, results = [(p, episode) for p in protocols for episode in p.episodes], {}
    progress.begin("Comparing methods", len(episodes))
    for protocol, episode in episodes:
        results[episode] = run_episode(protocol, episode, methods, shared)
        progress.advance(1)
    tables = MainTables(protocols, results).all()
    for name in experiments:
        progress.begin(f"Experiment: {name}")
        tables |= EXPERIMENTS[name](Experiments(protocols, shared, grid))
    return Comparison(shared_setting=shared, episodes=list(results.values()), tables=tables)


def select(
    studies: Sequence[AnyPath],
    out: AnyPath,
    *,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> GateSetting:
    """Select one gate setting for several studies from their calibration clouds, and save it."""
    opened, path = [Study.open(study) for study in studies], Path(out)
    options_given = (opened[0].options if opened else FusionOptions()).overridden(**options)
    calibrations = []
    with output_file(path, [f for study in opened for f in study.inputs()], overwrite) as folder:
        for study, name in zip(opened, _names(opened), strict=True):
            if study.file.clouds.protocol == "fixed":
                warn_of_passed_over_in(study, ("training", "calibration"), progress)
                made = _maker(study, name, folder, progress).with_predictions("calibration", True)
                plots = read_plots(made, study.clouds("calibration"), progress, measured=False)
                calibrations.append(LabelledPoints.join(plots.calibrations))
        setting = _selected(calibrations, options_given)
        folder.write_text(path, setting.to_json())
    return setting


def _selected(calibrations: Sequence[LabelledPoints], options: FusionOptions) -> GateSetting:
    if not calibrations:
        raise UcrgError(
            "no study has a fixed split. A leave-one-plot study cannot select the shared setting, "
            "since each of its plots is also a query. Add a study with a fixed split."
        )
    return select_shared(calibrations, options.settings, options.seed)


def _names(studies: Sequence[Study]) -> list[str]:
    """A ucrg.toml goes by its folder's name, and any other by its own."""
    paths = [study.path.absolute() for study in studies]
    named = [
        p.parent.with_name(f"{p.parent.name}.toml") if p.name == "ucrg.toml" else p for p in paths
    ]
    return [name.with_suffix("").as_posix() for name in output_names(named)]


def _only(study: Study, sources: Sequence[str]) -> Study:
    if missing := [name for name in sources if name not in study.sources]:
        raise study.fault(
            f"it has no source '{missing[0]}'. {suggestion(missing[0], study.sources)}"
        )
    kept = {name: study.file.sources[name] for name in sources or study.sources}
    return Study(study.path, study.file.updated(sources=kept))


def _maker(study: Study, name: str, folder: OutputFolder, progress: Progress) -> SourceMaker:
    home = folder.root / f"{name}.sources"
    maker = SourceMaker(study, folder, home, home, progress)
    maker.train()
    maker.publish()
    return maker


def _previews(
    protocols: Sequence[EvaluationProtocol], method: str, shared: GateSetting
) -> list[Preview]:
    """The first query cloud of each study's first episode, under `method`."""
    previews = []
    for protocol in protocols:
        episode, limit = protocol.episodes[0], preview_size(len(protocols), len(protocol.sources))
        decision = fit_method(protocol, episode, method, shared).decide(episode.query[0].pool)
        name = f"{protocol.name}: first query cloud, by {method}"
        previews.append(preview_of(name, episode.query[0], decision, protocol.classes, limit))
    return previews


def _without_buffers(plots: dict[Path, LabelledPoints], tiled: bool) -> dict[Path, LabelledPoints]:
    """A point that several clouds hold keeps its label in one of them."""
    positions = {c: plot.pool.xyz for c, plot in plots.items() if plot.pool.xyz is not None}
    located = {cloud: own for cloud, xyz in positions.items() if len(own := finite(xyz))}
    boxes = {c: np.array([xyz.min(axis=0), xyz.max(axis=0)])[:, :2] for c, xyz in located.items()}
    overlaps = find_overlaps(boxes, tiled)
    claimed = {
        cloud: owned_hashes(positions[cloud][plots[cloud].labels != NO_CLASS], own)
        for cloud, own in overlaps.items()
    }
    return plots | {
        cloud: plots[cloud].keeping(~in_buffer(positions[cloud], own, claimed))
        for cloud, own in overlaps.items()
    }


@dataclass
class _Reader:
    folder: OutputFolder
    progress: Progress
    measured: bool
    records: list[AlignedCloud] = field(default_factory=list)

    def protocol(
        self, study: Study, name: str, options: FusionOptions, rotating: bool
    ) -> EvaluationProtocol:
        """Read and align each of the study's clouds, once."""
        rotating = rotating or study.file.clouds.protocol == "leave-one-plot"
        roles = {
            role: study.clouds(role, required=not rotating) for role in ("calibration", "query")
        }
        study.refuse_shared_files([*roles["calibration"], *roles["query"]])
        maker, readings = _maker(study, name, self.folder, self.progress), None
        plots: dict[Path, LabelledPoints] = {}
        for role, clouds in roles.items():
            if clouds:
                made = maker.with_predictions(role, required=True)
                read = read_plots(
                    made, clouds, self.progress, self.measured, None, readings, drawn=True
                )
                plots |= zip(clouds, read.calibrations, strict=True)
                readings = read.readings
                self.records += read.records
        if len(plots) < 2:
            raise study.fault(
                "leave-one-plot needs two labelled clouds or more. List them in [clouds]."
            )
        for cloud in roles["query"]:
            if (plots[cloud].labels == NO_CLASS).all():
                raise UcrgError(
                    f"{cloud}: it has no labelled point to score. Take it out of the study."
                )

        plots = _without_buffers(plots, study.file.clouds.tiled)
        names = [n.with_suffix("").as_posix() for n in output_names(list(plots))]
        if rotating:
            episodes = leave_one_plot(dict(zip(names, plots.values(), strict=True)))
        else:
            calibration = LabelledPoints.join([plots[cloud] for cloud in roles["calibration"]])
            label = (
                names[0] if len(roles["calibration"]) == 1 else f"{len(roles['calibration'])} plots"
            )
            episodes = [Episode(label, calibration, [plots[cloud] for cloud in roles["query"]])]
        return EvaluationProtocol(name, study.legend.names, options, episodes, fixed=not rotating)
