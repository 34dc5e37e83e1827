"""Vector operations that Numba's compiler does not find by itself."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
TILE_ROWS, TILE_COLUMNS = 4, 3 * LANES  # As many sums as the processor's registers hold.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _data(context: Any, builder: Any, signature: Any, arguments: Any, array: int) -> Any:
    return context.make_array(signature.args[array])(context, builder, arguments[array]).data


def _vector_at(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _in_all_lanes(builder: Any, value: Any) -> Any:
    lanes = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), LANES)(None))


def _blend_rows(_: Any, rows: Any, start: Any, step: Any, weights: Any, out: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (_data(context, builder, signature, arguments, n) for n in (0, 4))
        offset, terms = arguments[1], []
        for row in range(len(weights)):
            weight = _in_all_lanes(builder, builder.extract_value(arguments[3], row))
            values = builder.load(_vector_at(builder, source, offset), align=4)
            terms.append(builder.fmul(weight, values))
            offset = builder.add(offset, arguments[2])
        while len(terms) > 1:
            terms = [*terms[2:], builder.fadd(*terms[:2])]
        builder.store(terms[0], _vector_at(builder, target, arguments[5]), align=4)

    return numba.void(rows, numba.int64, numba.int64, weights, out, numba.int64), emit


blend_rows: Callable[[Any, int, int, Any, Any, int], None] = intrinsic(_blend_rows)
"""Inside a kernel, on contiguous float32 arrays taken as flat, and for `LANES` values of k:

    out[at + k] = sum(weight * rows[start + j * step + k] for j, weight in enumerate(weights))
"""


def _multiply_tile(_: Any, left: Any, right: Any, depth: Any, out: Any, step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, target = (_data(context, builder, signature, arguments, n) for n in (0, 1, 3))
        count, whole = arguments[2], arguments[2].type
        tile = [(r, c) for r in range(TILE_ROWS) for c in range(0, TILE_COLUMNS, LANES)]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in tile]
        with cgutils.for_range(builder, count) as loop:
            first = builder.mul(loop.index, whole(TILE_COLUMNS))
            for (r, c), total in zip(tile, sums, strict=True):
                at = builder.add(builder.mul(count, whole(r)), loop.index)
                weight = _in_all_lanes(builder, builder.load(builder.gep(a, [at])))
                values = builder.load(_vector_at(builder, b, builder.add(first, whole(c))), align=4)
                term = builder.fmul(weight, values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for (r, c), total in zip(tile, sums, strict=True):
            at = builder.add(builder.mul(arguments[4], whole(r)), whole(c))
            builder.store(builder.load(total), _vector_at(builder, target, at), align=4)

    return numba.void(left, right, numba.int64, out, numba.int64), emit


multiply_tile: Callable[[Any, Any, int, Any, int], None] = intrinsic(_multiply_tile)
"""Inside a kernel, on float32: the (`TILE_ROWS`, depth) matrix that begins at `left`, times the
(depth, `TILE_COLUMNS`) `right`, into rows that begin at `out` and lie `step` apart."""
