"""The one kernel behind every weight table: Eq. 23 and 25, with ties and abstention."""

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.kernels import kernel, non_allocating_kernel

_BLOCK = 576  # Points weighed together: few enough to stay in cache, and not a power of two.
_CLEAR = np.float32(1 - 1e-5)  # A runner-up below this share of the winner is no float32 error.
_TINY, _HUGE = np.float32(1e-30), np.float32(1e30)
_TIED = 1 - 1e-14
_NARROW = 5  # Up to this many classes, the kernel is compiled for their number.


def fuse(scores: tuple[Array, ...], *arrays: Array) -> bool:
    """`_fuse`. A tuple's length is a constant to Numba, so `width` passes the number of classes."""
    k = scores[0].shape[1]
    return _fuse(scores, (0,) * k if k <= _NARROW else (), *arrays)


@kernel
def _fuse(
    scores: tuple[Array, ...],
    width: tuple[int, ...],
    tables: Array,
    set_of: Array,
    tiebreak: Array,
    labels: Array,
    confidence: Array,
    fused: Array,
) -> bool:
    """Fill (T, N) `labels` from T rules: (T, P, M, K) `tables` and (T, M, K) `tiebreak`.

    `set_of` says which of the P tables each point takes. If it is empty, all sources are taken to
    be present, and the kernel gives up and returns False on finding otherwise. `confidence` and
    `fused` are filled unless they are empty.
    """
    count, k = scores[0].shape
    q = np.ones((len(scores), (k + 1) * _BLOCK), np.float32)
    g, work = np.empty((k, _BLOCK), np.float32), np.empty((2, _BLOCK), np.float32)
    complete, best = np.empty(_BLOCK, np.bool_), np.empty(_BLOCK, np.uint8)
    exact = np.empty((2, k))
    everyone = tables.shape[1] - 1  # If any point has every source, this is its set.

    for first in range(0, count, _BLOCK):
        n = min(_BLOCK, count - first)
        for i in range(_BLOCK):
            complete[i] = True
        for s in range(len(scores)):
            rows = scores[s][first : first + n].ravel()
            if len(width):
                _load_narrow(rows, width, q[s], complete)
            else:
                _load_wide(rows, k, q[s], complete)
        if len(set_of) == 0 and np.count_nonzero(complete) < _BLOCK:
            return False

        for t in range(len(tables)):
            _weigh(q, tables[t, everyone], g)
            if _choose(g, complete, best, work[0], work[1]):
                for i in range(n):
                    if best[i] == NO_CLASS:
                        weights = tables[t, set_of[first + i] if len(set_of) else 0]
                        best[i] = _settle(scores, first + i, weights, tiebreak[t], exact)
                        for c in range(k):
                            g[c, i] = exact[0, c]
            out = labels[t, first : first + n]
            for i in range(n):
                out[i] = best[i]
            if len(confidence):
                _share(g, out, confidence[first:], fused[first:])
    return True


@non_allocating_kernel
def _load_narrow(rows: Array, width: tuple[int, ...], q: Array, complete: Array) -> None:
    """Turn flat (n, k) `rows` into flat (k, block) `q`, scaled to sum to 1 for each point.

    Points without a valid row are struck off `complete`.
    """
    k = len(width)
    for i in range(len(rows) // k):
        total, negative = np.float32(0), False
        for c in range(k):
            total += rows[np.uint64(i * k + c)]  # Unsigned, or Numba allows for a negative index.
            negative |= rows[np.uint64(i * k + c)] < np.float32(0)
        complete[i] &= (total > _TINY) & (total < _HUGE) & (not negative)
        scale = np.float32(1) / total
        for c in range(k):
            q[np.uint64(c * _BLOCK + i)] = rows[np.uint64(i * k + c)] * scale


@non_allocating_kernel
def _load_wide(rows: Array, k: int, q: Array, complete: Array) -> None:
    """The same along columns, which is faster for many classes. Row k of `q` takes the totals."""
    n, totals = len(rows) // k, q[k * _BLOCK :]
    for i in range(_BLOCK):
        totals[i] = 0
    for c in range(k):
        column = q[c * _BLOCK :]
        for i in range(n):
            column[i] = rows[np.uint64(i * k + c)]
        for i in range(_BLOCK):
            totals[i] += column[i] if column[i] >= 0 else _HUGE
    for i in range(n):
        complete[i] &= (totals[i] > _TINY) & (totals[i] < _HUGE)
    for i in range(_BLOCK):
        totals[i] = np.float32(1) / totals[i]
    for c in range(k):
        column = q[c * _BLOCK :]
        for i in range(_BLOCK):
            column[i] *= totals[i]


@non_allocating_kernel
def _weigh(q: Array, weights: Array, g: Array) -> None:
    """Eq. 23 for a block."""
    for c in range(len(g)):
        for i in range(_BLOCK):
            g[c, i] = 0
        for s in range(len(q)):
            weight = np.float32(weights[s, c])
            if weight > 0:
                for i in range(_BLOCK):
                    g[c, i] += weight * q[s, np.uint64(c * _BLOCK + i)]


@non_allocating_kernel
def _choose(g: Array, complete: Array, best: Array, top: Array, second: Array) -> bool:
    """Eq. 25 for a block, with `NO_CLASS` where float32 cannot be sure; say if there is any."""
    for i in range(_BLOCK):
        top[i], second[i], best[i] = g[0, i], 0, 0
    for c in range(1, len(g)):
        for i in range(_BLOCK):
            best[i] = max(best[i], np.uint8(c * (g[c, i] > top[i])))
            second[i] = max(second[i], min(top[i], g[c, i]))
            top[i] = max(top[i], g[c, i])
    unsure = False
    for i in range(_BLOCK):
        sure = complete[i] & (second[i] < _CLEAR * top[i]) & (top[i] > _TINY)
        best[i] = best[i] if sure else NO_CLASS
        unsure |= not sure
    return unsure


@non_allocating_kernel
def _settle(scores: tuple[Array, ...], i: int, weights: Array, tiebreak: Array, g: Array) -> int:
    """Decide point `i` in float64, by the rules for abstention and ties; its scores go in g[0]."""
    k, present = g.shape[1], False
    for c in range(k):
        g[0, c] = g[1, c] = 0
    for s in range(len(scores)):
        q, total = scores[s], 0.0
        for c in range(k):
            total += q[i, c]
        if total > 0:
            present = True
            for c in range(k):
                g[0, c] += weights[s, c] * (q[i, c] / total)
                g[1, c] += tiebreak[s, c] * (q[i, c] / total)
    top, best = 0.0, -1
    for c in range(k):
        top = max(top, g[0, c])
    for c in range(k):
        if g[0, c] >= _TIED * top and (best < 0 or _TIED * g[1, c] > g[1, best]):
            best = c
    for c in range(k):  # Relative to the top score, which float32 could round to nothing.
        g[0, c] = g[0, c] / top if top > 0 else g[1, c]
    return best if present else NO_CLASS


@non_allocating_kernel
def _share(g: Array, labels: Array, confidence: Array, fused: Array) -> None:
    """Each class's share of the (K, block) scores `g`, and that of the chosen class."""
    for i in range(len(labels)):
        total = np.float32(0)
        for c in range(len(g)):
            total += g[c, i]
        scale = np.float32(1) / total if total > 0 else np.float32(0)
        for c in range(len(g)):
            fused[i, c] = min(g[c, i] * scale, np.float32(1))
        confidence[i] = fused[i, labels[i]] if total > 0 else 0
