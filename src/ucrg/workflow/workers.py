"""Doing a task for each of many clouds: here, in local processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from ucrg.core.errors import UcrgError, needing
from ucrg.core.heaps import limit_heaps
from ucrg.core.kernels import limit_threads, thread_count
from ucrg.workflow.paths import AnyPath

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_DIED = "its worker process died, perhaps for lack of memory. Run again with fewer workers."
_shared: Any = None  # In a worker process: what all its tasks have in common.


@dataclass(frozen=True)
class Where:
    """`workers` processes on this machine, or the cluster whose `scheduler` has this address."""

    workers: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers < 1 or (self.scheduler and self.workers > 1):
            raise UcrgError("give either a number of workers, 1 or more, or a scheduler; not both.")

    def path(self, path: AnyPath) -> Path:
        """`path` as a worker will find it: on a cluster, its working directory is its own."""
        return Path(path).absolute() if self.scheduler else Path(path)

    @property
    def is_here(self) -> bool:
        return self.workers == 1 and not self.scheduler


class Workers(ExitStack, Generic[Shared]):
    """Within its `with` block, runs tasks on `shared`, which is sent to each worker once."""

    def __init__(self, where: Where, shared: Shared) -> None:
        super().__init__()
        self._where, self._shared = where, shared
        self._pool: ProcessPoolExecutor | None = None
        self._client: Any = None
        if where.scheduler:
            self._client = self.enter_context(_connect(where.scheduler))
        self.callback(self._stop_pool)

    def map(
        self, task: Callable[[Shared, Item], Result], items: Sequence[Item], brief: bool = False
    ) -> Iterator[tuple[Item, Result | UcrgError]]:
        """Each item as it finishes, with its result or the error that stopped it alone.

        A `brief` task needs little memory, and Ctrl-C can wait for it. So this process takes two
        at a time, and one keeps the cores busy while the other has only serial work.
        """
        if self._client is not None:
            return self._on_cluster(task, items)
        if self._where.is_here:
            attempt = partial(_attempt, task, self._shared)
            if brief and thread_count() > 1:
                threads = ThreadPoolExecutor(2)
                self.callback(threads.shutdown, cancel_futures=True)
                return zip(items, threads.map(attempt, items), strict=True)
            return zip(items, map(attempt, items), strict=True)
        return self._in_processes(task, items, self._where.workers)

    def _in_processes(
        self, task: Callable[[Shared, Item], Result], items: Sequence[Item], workers: int
    ) -> Iterator[tuple[Item, Result | UcrgError]]:
        if self._pool is None:
            workers = min(workers, thread_count())
            setup = self._shared, thread_count() // workers
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(workers, context, _start_worker, setup)
        futures = {self._pool.submit(_attempt_in_worker, task, item): item for item in items}
        for future in as_completed(list(futures)):
            if not isinstance(future.exception(), BrokenProcessPool):
                yield futures.pop(future), future.result()
        if not futures:
            return
        # A death takes the whole pool with it. Those that were running go again alone, to find out.
        self._stop_pool()
        left = list(futures.values())
        if len(items) == 1:
            yield left[0], UcrgError(_DIED)
            return
        for batch in [*([item] for item in left[:workers]), left[workers:]]:
            yield from self._in_processes(task, batch, workers)

    def _stop_pool(self) -> None:
        if self._pool is not None:
            for process in list((self._pool._processes or {}).values()):
                process.terminate()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def _on_cluster(
        self, task: Callable[[Shared, Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result | UcrgError]]:
        import distributed

        # As a task, not scattered: the scheduler can then make it again if its worker is lost.
        shared = self._client.submit(_unboxed, _Box(self._shared), pure=False)
        futures = {
            self._client.submit(_attempt_on_cluster, task, shared, _Box(item), pure=False): item
            for item in items
        }
        try:
            for future in distributed.as_completed(list(futures), loop=self._client.loop):
                try:
                    result = future.result()
                except distributed.KilledWorker:
                    result = UcrgError(_DIED)
                yield futures.pop(future), result
        finally:
            self._client.cancel(list(futures))


class _Box:
    """Keeps Dask from searching a value for futures, and rebuilding it."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unboxed(box: _Box) -> Any:
    return box.content


def _connect(address: str) -> Any:
    with needing("dask", "--scheduler"):
        import distributed
    try:
        return distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UcrgError(
            f"no Dask scheduler answers at {address} ({error}). Check that it is running, and "
            "that the address looks like tcp://host:8786."
        ) from None


def _attempt(
    task: Callable[[Shared, Item], Result], shared: Shared, item: Item
) -> Result | UcrgError:
    try:
        return task(shared, item)
    except UcrgError as error:
        return UcrgError(str(error))
    except (OSError, MemoryError) as error:
        return UcrgError(
            f"{str(error) or 'out of memory'}. Check the disk, memory and permissions."
        )


def _start_worker(shared: Any, threads: int) -> None:
    global _shared
    _shared = shared
    limit_threads(threads)
    limit_heaps(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers, and tidies up.

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _attempt_in_worker(task: Callable[[Any, Item], Result], item: Item) -> Result | UcrgError:
    return _attempt(task, _shared, item)


def _attempt_on_cluster(
    task: Callable[[Any, Any], Result], shared: Any, item: _Box
) -> Result | UcrgError:
    if "UCRG_THREADS" not in os.environ:
        limit_threads(1)  # Dask already runs a task on each of a worker's cores.
    return _attempt(task, shared, item.content)
