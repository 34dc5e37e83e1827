"""`ucrg run`, `fit` and `apply`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

import ucrg
from ucrg.cli import options as o
from ucrg.cli.session import session


@o.taking(o.FUSION | o.OUTPUT | o.WORKERS)
def run(
    context: Context,
    study: o.Study,
    out: o.Folder,
    method: o.Method = None,
    report: o.Report = True,
    overwrite: o.Overwrite = False,
    details: o.Details = False,
    **_: Any,
) -> None:
    """Fit, label every query cloud, and score those with labels."""
    with session(out, details, announce=False) as terminal:
        from ucrg.cli.results import show_outcome

        show_outcome(terminal, ucrg.run(**o.job_arguments(context), progress=terminal), out)


@o.taking(o.FUSION)
def fit(
    context: Context,
    study: o.Study,
    out: o.File,
    method: o.Method = None,
    overwrite: o.Overwrite = False,
    details: o.Details = False,
    **_: Any,
) -> None:
    """Fit on the calibration clouds, and save the model."""
    with session(out, details, announce=False) as terminal:
        from ucrg.cli.results import show_fit

        model = ucrg.fit_study(**o.job_arguments(context), progress=terminal)
        show_fit(terminal, model.explain(), out, study)


@o.taking(o.OUTPUT | o.WORKERS)
def apply(
    context: Context,
    model: Annotated[Path, Argument(help="A model that `ucrg fit` or `ucrg run` wrote.")],
    study: o.Study,
    out: o.Folder,
    overwrite: o.Overwrite = False,
    details: o.Details = False,
    **_: Any,
) -> None:
    """Label the study's query clouds with a fitted model."""
    with session(out, details, announce=False) as terminal:
        from ucrg.cli.results import show_outcome

        show_outcome(terminal, ucrg.apply(**o.job_arguments(context), progress=terminal), out)
