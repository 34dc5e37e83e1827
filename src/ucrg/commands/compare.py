"""`ucrg compare`: every method side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ucrg.align.inputs import CloudInput
from ucrg.core.errors import UcrgError, require_choice
from ucrg.core.preview import Preview
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.evaluate.comparison import MAIN_TABLES, Comparison, MainTables, fit_method, run_episode
from ucrg.evaluate.experiments import EXPERIMENT_TABLES, EXPERIMENTS, Experiments
from ucrg.evaluate.protocols import EvaluationProtocol
from ucrg.evaluate.protocols import select_shared as least_regret
from ucrg.fusion.methods import METHODS
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import Grid
from ucrg.io.paths import AnyPath
from ucrg.jobs.episodes import read_protocol, study_names, trained_maker
from ucrg.jobs.made_sources import query_predictions, trained_paths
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
        experiments: Any of "sweep", "ablation", "budgets", "audit", "pairs", "temperature",
            "answers" and "all".
        **options: Keys of `[fusion]`. The gate's parameters change the shared setting.
    """
    opened, root = [Study.open(study, sources) for study in studies], Path(out)
    methods = [*dict.fromkeys(methods), *["shared+refiner"] * refine]
    needs_distances = bool({"pairs", "answers", "all"} & {*experiments})
    for name, plus, _ in (method.partition("+refiner") for method in methods):
        needs_distances |= FusionOptions.checked(method=name, refine=bool(plus)).needs_distances
    wanted = list(EXPERIMENTS) if "all" in experiments else list(dict.fromkeys(experiments))
    for name in wanted:
        require_choice("experiment", name, EXPERIMENTS)
    if not opened or not methods:
        raise UcrgError("a comparison needs a study and a method.")

    for study in opened:
        if not study.sources:
            raise study.fault("it has no source to compare. Add a [sources.NAME] table.")

    chosen, names = opened[0].options.overridden(**options), study_names(opened)
    tables = [*MAIN_TABLES, *(table for name in wanted for table in EXPERIMENT_TABLES[name])]
    results, page = root / "comparison.json", root / "report.html"
    made = []
    for study, name in zip(opened, names, strict=True):
        warn_of_passed_over_in(study, ("training", "calibration", "query"), progress)
        home = root / f"{name}.sources"
        made += [*trained_paths(study, home).values(), *query_predictions(study, home)]
    written = [results, *[page] * report, *(root / f"{table}.csv" for table in tables), *made]
    inputs = [path for study in opened for path in study.files()]

    with output_folder(root, written, inputs, overwrite) as folder:
        protocols, records, drawn = [], [], []
        for study, name in zip(opened, names, strict=True):
            maker, own = (
                trained_maker(study, name, folder, progress),
                study.options.overridden(**options),
            )
            protocol, read = read_protocol(maker, name, own, leave_one_plot, needs_distances)
            protocols.append(protocol)
            records += read
            first_query = study.paths("query")[0] if protocol.fixed else Path(read[1].cloud)
            drawn.append((protocol, study.cloud(first_query)))
        fixed = [protocol.episodes[0].calibration for protocol in protocols if protocol.fixed]
        shared = (
            least_regret(fixed, chosen.settings, chosen.seed) if select_shared else chosen.setting
        )
        comparison = _compared(protocols, methods, wanted, shared, chosen.grid, progress)

        texts = {root / f"{name}.csv": table_csv(t) for name, t in comparison.tables.items()}
        older = folder.older_files([results, *[page] * report, *texts, *made, *inputs])
        comparison = comparison.updated(plots=records, older_files=older)
        texts[results] = comparison.to_json()
        if report:
            progress.begin("Writing the report")
            previews = _previews(drawn[:MAX_CLOUDS], leading_method(comparison), shared)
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


def _previews(
    drawn: Sequence[tuple[EvaluationProtocol, CloudInput]], method: str, shared: GateSetting
) -> list[Preview]:
    """The first query cloud of each study's first episode, under `method`."""
    previews = []
    for protocol, cloud in drawn:
        episode, limit = protocol.episodes[0], preview_size(len(drawn), len(protocol.sources))
        decision = fit_method(protocol, episode, method, shared).decide(episode.query[0].points)
        name, units = f"{protocol.name}: {cloud.path.name}, by {method}", cloud.scan().units
        previews.append(
            preview_of(name, episode.query[0], units, decision, protocol.classes, limit)
        )
    return previews
