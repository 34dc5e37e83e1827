"""`ucrg run`, `fit` and `apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session


def run(
    context: Context,
    study: o.Study,
    out: o.Folder,
    method: o.Method = None,
    refine: o.Refine = False,
    pair: o.Pair = None,
    temperature: o.Temperature = None,
    global_share: o.GlobalShare = None,
    gap_threshold: o.GapThreshold = None,
    shrinkage: o.Shrinkage = None,
    setting: o.SettingFile = None,
    temperature_scaling: o.Scaling = False,
    seed: o.Seed = None,
    scores: o.Scores = False,
    classification: o.Classification = False,
    format: o.Format = None,
    report: o.Report = True,
    workers: o.Workers = 1,
    scheduler: o.Scheduler = None,
    chunk_size: o.ChunkSize = 500_000,
    overwrite: o.Overwrite = False,
) -> None:
    """Fit, label every query cloud, and score those with labels."""
    with session(out) as terminal:
        summary = ucrg.run(**o.job_arguments(context), progress=terminal)
        terminal.outcome(summary)


def fit(
    context: Context,
    study: o.Study,
    out: o.File,
    method: o.Method = None,
    refine: o.Refine = False,
    pair: o.Pair = None,
    temperature: o.Temperature = None,
    global_share: o.GlobalShare = None,
    gap_threshold: o.GapThreshold = None,
    shrinkage: o.Shrinkage = None,
    setting: o.SettingFile = None,
    temperature_scaling: o.Scaling = False,
    seed: o.Seed = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Fit on the calibration clouds, and save the model."""
    with session(out) as terminal:
        model = ucrg.fit_study(**o.job_arguments(context), progress=terminal)
        terminal.model(explanation := model.explain())
        terminal.warnings(explanation.warnings)


def apply(
    context: Context,
    model: Annotated[Path, Argument(help="A model that `ucrg fit` or `ucrg run` wrote.")],
    study: o.Study,
    out: o.Folder,
    scores: o.Scores = False,
    classification: o.Classification = False,
    format: o.Format = None,
    workers: o.Workers = 1,
    scheduler: o.Scheduler = None,
    chunk_size: o.ChunkSize = 500_000,
    overwrite: o.Overwrite = False,
) -> None:
    """Label the study's query clouds with a fitted model."""
    with session(out) as terminal:
        summary = ucrg.apply(**o.job_arguments(context), progress=terminal)
        terminal.outcome(summary)
