"""`ucrg compare`: every method side by side."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ucrg.align.declared import is_cloud
from ucrg.align.inputs import CloudInput
from ucrg.commands.compare_arrays import compare_arrays
from ucrg.core.errors import UcrgError
from ucrg.core.preview import Preview
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.evaluate.comparison import MAIN_TABLES, Comparison, fit_method
from ucrg.evaluate.experiments import EXPERIMENT_TABLES
from ucrg.evaluate.protocols import EvaluationProtocol
from ucrg.evaluate.protocols import select_shared as least_regret
from ucrg.fusion.methods import METHODS
from ucrg.fusion.setting import GateSetting
from ucrg.io.paths import AnyPath
from ucrg.jobs.comparing import Trial
from ucrg.jobs.episodes import read_protocol, study_names, trained_maker
from ucrg.jobs.made_sources import query_predictions, trained_paths
from ucrg.jobs.previews import preview_of
from ucrg.report.csv import table_csv
from ucrg.report.page import MAX_CLOUDS, comparison_page, preview_size
from ucrg.report.verdict import leading_method
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


def compare(*arguments: Any, **keywords: Any) -> Comparison:
    """Score every method side by side, on studies or on arrays.

    `compare(studies, out, methods)` writes comparison.json, CSV tables and report.html to `out`.
    `compare(scores, labels, methods)` writes nothing. It needs two plots or more, and takes `xyz`,
    `plots`, `height`, `fields`, `classes`, `ignore` and `check_order` as `ucrg.fit` does.

    Args:
        methods: Some of `ucrg.METHODS`; by default all.
        query: On arrays, the plots to score on, after fitting on the others. By default each plot
            in turn is fitted on alone, and all the others are scored.
        leave_one_plot: Do that for every study, whatever each says.
        sources: Use only these of each study's sources.
        refine: Add the shared gate with the refiner.
        select_shared: Select the shared setting from the fixed-split studies' calibration clouds,
            instead of taking the paper's.
        experiments: Any of "sweep", "ablation", "budgets", "audit", "pairs", "temperature",
            "answers" and "all".
        report, overwrite, progress: As for `ucrg.run`.
        **options: Keys of `[fusion]`. The gate's parameters change the shared setting.
    """
    first = arguments[0] if arguments else keywords.get("studies")
    if isinstance(first, Mapping) or is_cloud(first) or "scores" in keywords:
        return compare_arrays(*arguments, **keywords)
    return compare_studies(*arguments, **keywords)


def compare_studies(
    studies: Sequence[AnyPath] | AnyPath,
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
    listed = [studies] if isinstance(studies, str | os.PathLike) else list(studies)
    if not all(isinstance(study, str | os.PathLike) for study in listed):
        raise UcrgError('expected the paths of studies, or scores by source: {"a": scores_a, ...}.')
    opened, root = [Study.open(study, sources) for study in listed], Path(out)
    trial = Trial.of(methods, refine, experiments)
    if not opened:
        raise UcrgError("a comparison needs a study.")

    for study in opened:
        if not study.sources:
            raise study.fault("it has no source to compare. Add a [sources.NAME] table.")

    chosen, names = opened[0].options.overridden(**options), study_names(opened)
    tables = [
        *MAIN_TABLES,
        *(table for name in trial.experiments for table in EXPERIMENT_TABLES[name]),
    ]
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
            protocol, read = read_protocol(maker, name, own, leave_one_plot, trial.needs_distances)
            protocols.append(protocol)
            records += read
            first_query = study.paths("query")[0] if protocol.fixed else Path(read[1].cloud)
            drawn.append((protocol, study.cloud(first_query)))
        fixed = [protocol.episodes[0].calibration for protocol in protocols if protocol.fixed]
        shared = (
            least_regret(fixed, chosen.settings, chosen.seed) if select_shared else chosen.setting
        )
        comparison = trial.run(protocols, shared, chosen.grid, progress)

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
