"""How compiled kernels are built and spread over the cores.

Kernels are serial and release the GIL; ordinary threads run them side by side. Unlike Numba's
own thread pool, that is safe to call from several threads and after a fork, and compiles faster.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice, pairwise
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    compiler = partial(
        numba.njit, nogil=True, no_cfunc_wrapper=True, error_model="numpy", **options
    )
    try:
        return cast(Function, compiler(cache=True)(function))
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        return cast(Function, compiler()(function))


def non_allocating_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so is spared the reference counting of its arrays."""
    return kernel(function, _nrt=False)


def reordering_kernel(function: Function) -> Function:
    """A kernel that may add numbers up in any order, so that its sums vectorise."""
    return kernel(function, fastmath={"reassoc"})


def inlined(function: Function) -> Function:
    """Paste `function` into each kernel that calls it, where its constant arguments fold."""
    return cast(Function, numba.njit(inline="always")(function))


def _trailing_zeros(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, True))

    return word(word), emit


lowest_set_bit: Callable[[Any], int] = intrinsic(_trailing_zeros)
"""Inside a kernel: the position of the lowest 1 in an integer that is not zero."""


def thread_count() -> int:
    """`UCRG_THREADS` if it is set, or else the cores that this process may use."""
    stated = os.environ.get("UCRG_THREADS", "")
    return max(1, int(stated)) if stated.isdecimal() else numba.config.NUMBA_DEFAULT_NUM_THREADS


def limit_threads(count: int) -> None:
    """Hold this process's kernels, LAZ codec and PyTorch to `count` threads, before they start."""
    for variable in ("UCRG_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[variable] = str(count)


def map_threads(
    work: Callable[[Item], Result], items: Iterable[Item], limit: int = 1024
) -> list[Result]:
    """`work` done on each item, up to `limit` side by side, with the results in order."""
    items = list(items)
    threads = min(thread_count(), len(items), limit)
    if threads <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as executor:
        return list(executor.map(work, items))


def map_spans(work: Callable[[int, int], Result], count: int, least: int = 16_384) -> list[Result]:
    """`work(start, stop)` done on spans that cover `range(count)`, none shorter than `least`."""
    threads = max(1, min(thread_count(), count // least))
    spans = threads * min(max(count // (4 * least * threads), 1), 4)
    edges = [count * span // spans for span in range(spans + 1)]
    return map_threads(lambda span: work(*span), pairwise(edges))


@contextmanager
def ahead(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """`items`, each made in another thread while the one before it is being used."""
    source = iter(items)
    if thread_count() == 1:
        yield source
        return

    def prefetched() -> Iterator[Item]:
        coming = executor.submit(list, islice(source, 1))
        while arrived := coming.result():
            coming = executor.submit(list, islice(source, 1))
            yield arrived.pop()

    with ThreadPoolExecutor(1) as executor:
        yield prefetched()
