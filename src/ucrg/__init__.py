"""Fuse several models' segmentations of a point cloud into one better than any of them.

The names below are imported when first used, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ucrg._version import __version__

if TYPE_CHECKING:
    from ucrg.commands.apply import apply as apply
    from ucrg.commands.check import check as check
    from ucrg.commands.compare import compare as compare
    from ucrg.commands.evaluate import score as score
    from ucrg.commands.fit import fit_study as fit_study
    from ucrg.commands.plot import plot as plot
    from ucrg.commands.predict import predict as predict
    from ucrg.commands.run import run as run
    from ucrg.commands.select import select as select
    from ucrg.commands.train import train as train
    from ucrg.core.arrays import NO_CLASS as NO_CLASS
    from ucrg.core.decision import Decision as Decision
    from ucrg.core.errors import UcrgError as UcrgError
    from ucrg.core.progress import Progress as Progress
    from ucrg.evaluate.summary import CloudsFailedError as CloudsFailedError
    from ucrg.fusion.methods import METHODS as METHODS
    from ucrg.model.fit import fit as fit
    from ucrg.model.model import Model as Model
    from ucrg.model.model import load as load

_HOME_OF = {
    "NO_CLASS": "core.arrays",
    "Decision": "core.decision",
    "UcrgError": "core.errors",
    "Progress": "core.progress",
    "CloudsFailedError": "evaluate.summary",
    "METHODS": "fusion.methods",
    "fit": "model.fit",
    "Model": "model.model",
    "load": "model.model",
    "fit_study": "commands.fit",
    "score": "commands.evaluate",
    **{n: f"commands.{n}" for n in ("apply", "check", "compare", "plot", "predict", "run")},
    **{n: f"commands.{n}" for n in ("select", "train")},
}
__all__ = ["__version__", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ucrg' has no attribute '{name}'")
    return getattr(import_module(f"ucrg.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
