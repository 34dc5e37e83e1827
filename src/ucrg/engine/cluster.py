"""Tasks on a Dask cluster, which is watched for a lost scheduler, no workers or another ucrg."""

import os
import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from importlib import import_module
from typing import Any

from ucrg._version import __version__
from ucrg.core.errors import UcrgError, needing
from ucrg.core.kernels import Item, Result, limit_threads
from ucrg.core.progress import Progress

_TIMEOUT = 15  # Seconds for the scheduler to answer.
_POLL = 3  # Seconds between checks while no result comes.


class Cluster(AbstractContextManager["Cluster"]):
    """A connection to the scheduler at `address`."""

    def __init__(self, address: str, progress: Progress) -> None:
        with needing("dask", "--scheduler"):
            import distributed
        self._address, self._progress, self._waiting = address, progress, False
        self._checked: set[str] = set()
        try:
            self._client = distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UcrgError(
                f"no Dask scheduler answers at {address} ({error}). Check that it is running, and "
                "that the address looks like tcp://host:8786."
            ) from None

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # A lost scheduler has been reported already.
            self._client.close(timeout=_POLL)

    def map(
        self, task: Callable[[Any, Item], Result], shared: Any, items: Sequence[Item], died: Result
    ) -> Iterator[tuple[Item, Result]]:
        """Each item as it finishes, with its result; `died` if it kept killing its worker."""
        import distributed

        self._check()
        # As a task, not scattered: the scheduler can then make it again if its worker is lost.
        # Values travel inside functions, where Dask does not search and rebuild them.
        sent = self._client.submit(lambda: shared, pure=False)
        calls = (partial(_on_worker, __version__, task, item) for item in items)
        submitted = (self._client.submit(call, sent, pure=False) for call in calls)
        futures = dict(zip(submitted, items, strict=True))
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        while futures:
            try:
                future = done.get(timeout=_POLL)
                result = future.result(timeout=_TIMEOUT)
            except queue.Empty:
                self._check()
                continue
            except distributed.KilledWorker:
                result = died
            except Exception:
                self._check()  # Which names the cause, if it lies in the cluster.
                raise
            yield futures.pop(future), result

    def _check(self) -> None:
        def installed_version() -> str:  # A local function travels whole, and needs no ucrg.
            try:
                return f"ucrg {import_module('ucrg').__version__}"
            except ImportError:
                return "no ucrg"

        client = self._client
        try:
            if client.status != "running":
                raise ConnectionError
            workers = client.nthreads(callback_timeout=_TIMEOUT)
            new = [worker for worker in workers if worker not in self._checked]
            found = client.run(installed_version, workers=new, on_error="ignore") if new else {}
        except (OSError, RuntimeError):
            raise UcrgError(
                f"the Dask scheduler at {self._address} was lost. Finished work is kept: start it "
                "again, and run the same command."
            ) from None
        for worker, version in found.items():
            if version != f"ucrg {__version__}":
                raise UcrgError(
                    f"the Dask worker at {worker} has {version}, but this is version "
                    f"{__version__}. Install the same version of ucrg on every node."
                )
        self._checked.update(found)
        if not workers and not self._waiting:
            self._progress.warn(
                f"The Dask scheduler at {self._address} has no workers. Waiting for one to join: "
                f"`dask worker {self._address}` starts one."
            )
        self._waiting = not workers


def _on_worker(version: str, task: Callable[[Any, Any], Result], item: Any, shared: Any) -> Result:
    if version != __version__:  # On a worker that joined since the last check.
        raise UcrgError(f"a Dask worker has ucrg {__version__}, expected {version}.")
    if "UCRG_THREADS" not in os.environ:
        limit_threads(1)  # Dask already runs a task on each of a worker's cores.
    return task(shared, item)
