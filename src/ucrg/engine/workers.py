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

from ucrg.core.errors import UcrgError
from ucrg.core.heaps import limit_heaps
from ucrg.core.kernels import Item, Result, limit_threads, thread_count
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.cluster import Cluster
from ucrg.io.paths import AnyPath

Shared = TypeVar("Shared")

_DIED = "its worker process died, perhaps for lack of memory. Run again with fewer workers."
_shared: Any = None  # In a worker process: what all its tasks have in common.


@dataclass(frozen=True)
class Placement:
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

    def __init__(self, placement: Placement, shared: Shared, progress: Progress = SILENT) -> None:
        super().__init__()
        self._placement, self._shared = placement, shared
        self._executor: ProcessPoolExecutor | None = None
        self._cluster: Cluster | None = None
        if placement.scheduler:
            self._cluster = self.enter_context(Cluster(placement.scheduler, progress))
        self.callback(self._stop_executor)

    def map(
        self, task: Callable[[Shared, Item], Result], items: Sequence[Item], small: bool = False
    ) -> Iterator[tuple[Item, Result | UcrgError]]:
        """Each item as it finishes, with its result or the error that stopped it alone.

        A `small` task needs little memory, and Ctrl-C can wait for it. So this process takes two
        at a time, and one keeps the cores busy while the other has only serial work.
        """
        if self._cluster:
            return self._cluster.map(partial(_attempt, task), self._shared, items, UcrgError(_DIED))
        if self._placement.is_here:
            attempt = partial(_attempt, task, self._shared)
            if small and thread_count() > 1:
                threads = ThreadPoolExecutor(2)
                self.callback(threads.shutdown, cancel_futures=True)
                return zip(items, threads.map(attempt, items), strict=True)
            return zip(items, map(attempt, items), strict=True)
        return self._in_processes(task, items, self._placement.workers)

    def _in_processes(
        self, task: Callable[[Shared, Item], Result], items: Sequence[Item], workers: int
    ) -> Iterator[tuple[Item, Result | UcrgError]]:
        if self._executor is None:
            workers = min(workers, thread_count())
            setup = self._shared, thread_count() // workers
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(workers, context, _start_worker, setup)
        futures = {self._executor.submit(_attempt_in_worker, task, item): item for item in items}
        for future in as_completed(list(futures)):
            if not isinstance(future.exception(), BrokenProcessPool):
                yield futures.pop(future), future.result()
        if not futures:
            return
        # A death stops all the workers. Retry each running task alone, to find which.
        self._stop_executor()
        left = list(futures.values())
        if len(items) == 1:
            yield left[0], UcrgError(_DIED)
            return
        for batch in [*([item] for item in left[:workers]), left[workers:]]:
            yield from self._in_processes(task, batch, workers)

    def _stop_executor(self) -> None:
        if self._executor is not None:
            for process in list((self._executor._processes or {}).values()):
                process.terminate()
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def _attempt(
    task: Callable[[Shared, Item], Result], shared: Shared, item: Item
) -> Result | UcrgError:
    try:
        return task(shared, item)
    except UcrgError as error:
        return UcrgError(str(error))
    except (OSError, MemoryError) as error:
        cause = str(error) or "out of memory"
        return UcrgError(f"{cause}. Check the disk, memory and permissions.")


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
