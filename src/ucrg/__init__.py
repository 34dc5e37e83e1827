"""Fuse several models' segmentations of a point cloud into one better than any of them.

The names below are imported when first used, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ucrg._version import __version__

if TYPE_CHECKING:
    from ucrg.core.arrays import NO_CLASS as NO_CLASS
    from ucrg.core.decision import Decision as Decision
    from ucrg.core.errors import UcrgError as UcrgError
    from ucrg.evaluate.summary import CloudsFailedError as CloudsFailedError
    from ucrg.fusion.options import METHODS as METHODS
    from ucrg.workflow.arrays import fit as fit
    from ucrg.workflow.checking import check as check
    from ucrg.workflow.comparing import compare as compare
    from ucrg.workflow.comparing import select as select
    from ucrg.workflow.evaluating import score as score
    from ucrg.workflow.jobs import apply as apply
    from ucrg.workflow.jobs import fit_study as fit_study
    from ucrg.workflow.jobs import run as run
    from ucrg.workflow.model import Model as Model
    from ucrg.workflow.model import load as load
    from ucrg.workflow.plotting import plot as plot
    from ucrg.workflow.predicting import predict as predict
    from ucrg.workflow.progress import Progress as Progress
    from ucrg.workflow.training import train as train

_HOMES = {
    "core.arrays": ["NO_CLASS"],
    "core.decision": ["Decision"],
    "core.errors": ["UcrgError"],
    "evaluate.summary": ["CloudsFailedError"],
    "fusion.options": ["METHODS"],
    "workflow.arrays": ["fit"],
    "workflow.checking": ["check"],
    "workflow.comparing": ["compare", "select"],
    "workflow.evaluating": ["score"],
    "workflow.jobs": ["apply", "fit_study", "run"],
    "workflow.model": ["Model", "load"],
    "workflow.plotting": ["plot"],
    "workflow.predicting": ["predict"],
    "workflow.progress": ["Progress"],
    "workflow.training": ["train"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = ["__version__", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ucrg' has no attribute '{name}'")
    return getattr(import_module(f"ucrg.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
