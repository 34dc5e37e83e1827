"""On a new machine, compiling `auto`'s kernels on a second core while the terrain's compile here.

Numba compiles one kernel at a time in a process, but processes share the machine code on disk.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from ucrg.core.kernels import thread_count


class _Listener(event.Listener):  # type: ignore[misc]
    process: subprocess.Popen[bytes] | None = None

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if self.process is None and module.startswith("ucrg.geometry") and thread_count() > 1:
            quiet = subprocess.DEVNULL
            line = [sys.executable, "-P", "-m", __name__]
            self.process = subprocess.Popen(line, stdin=quiet, stdout=quiet, stderr=quiet)

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Nothing is started once the kernels are on disk."""
    listener = _Listener()
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        if listener.process:
            listener.process.kill()
            listener.process.wait()


def rehearse() -> None:
    """Describe a few made-up points. The kernels that a job needs last come first."""
    import numpy as np

    from ucrg.core.points import Points
    from ucrg.geometry.features import NEIGHBOURHOODS
    from ucrg.geometry.thinning import thinned
    from ucrg.geometry.voxels import spatial_order
    from ucrg.learn.features import Context, Scales, own_scores
    from ucrg.learn.perceptron import affine
    from ucrg.learn.trees import Trees

    xyz, scales = np.random.default_rng(0).random((50, 3)), Scales(voxel=0.1)
    values = xyz.astype(np.float32)
    points, rows = Points(("source",), (values,), xyz, values[:, 2]), values.T.copy()
    affine(np.ones((1, 4)), rows)
    one_split = {"splits": [[[0, 0, 1]]], "thresholds": [[0.0]], "leaves": [[0.0, 1.0]]}
    Trees(inputs=3, outputs=1, **one_split).logits(rows)
    own_scores(points, [((0,), (1,), (2,))], values, rows)
    means = np.empty((len(NEIGHBOURHOODS), 3, len(xyz)), np.float32)
    features = np.empty((scales.geometry_count + 1, len(xyz)), np.float32)
    Context(scales, 3, [(points, values)]).describe(points, means, features)
    spatial_order(thinned(points, 0.1)[0].coordinates, 0.1)


if __name__ == "__main__":
    rehearse()
