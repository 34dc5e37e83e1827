"""Fuse several models' segmentations of a point cloud into one better than any of them.

The names below are imported when first used, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ucrg._version import __version__

if TYPE_CHECKING:
    from ucrg.commands.check import check as check
    from ucrg.commands.compare import compare as compare
    from ucrg.commands.compare import select as select
    from ucrg.commands.evaluate import score as score
    from ucrg.commands.plot import plot as plot
    from ucrg.commands.run import apply as apply
    from ucrg.commands.run import fit_study as fit_study
    from ucrg.commands.run import run as run
    from ucrg.core.arrays import NO_CLASS as NO_CLASS
    from ucrg.core.decision import Decision as Decision
    from ucrg.core.errors import UcrgError as UcrgError
    from ucrg.core.progress import Progress as Progress
    from ucrg.evaluate.summary import CloudsFailedError as CloudsFailedError
    from ucrg.fusion.options import METHODS as METHODS
    from ucrg.jobs.predicting import predict as predict
    from ucrg.jobs.training import train as train
    from ucrg.model.fit import fit as fit
    from ucrg.model.model import Model as Model
    from ucrg.model.model import load as load

_HOMES = {
    "core.arrays": ["NO_CLASS"],
    "core.decision": ["Decision"],
    "core.errors": ["UcrgError"],
    "evaluate.summary": ["CloudsFailedError"],
    "fusion.options": ["METHODS"],
    "model.fit": ["fit"],
    "commands.check": ["check"],
    "commands.compare": ["compare", "select"],
    "commands.evaluate": ["score"],
    "commands.run": ["apply", "fit_study", "run"],
    "model.model": ["Model", "load"],
    "commands.plot": ["plot"],
    "jobs.predicting": ["predict"],
    "core.progress": ["Progress"],
    "jobs.training": ["train"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = ["__version__", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ucrg' has no attribute '{name}'")
    return getattr(import_module(f"ucrg.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
