"""A vector operation that Numba's compiler does not find by itself, since its loop is short."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

LANES = 8


def _blend_rows(_: Any, rows: Any, start: Any, step: Any, weights: Any, out: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def pointer(array: int, offset: Any) -> Any:
            data = context.make_array(signature.args[array])(
                context, builder, arguments[array]
            ).data
            return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

        offset, terms = arguments[1], []
        for row in range(len(weights)):
            weight = builder.extract_value(arguments[3], row)
            lanes = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
            lanes = builder.shuffle_vector(lanes, lanes, zeros)
            terms.append(builder.fmul(lanes, builder.load(pointer(0, offset), align=4)))
            offset = builder.add(offset, arguments[2])
        while len(terms) > 1:
            terms = [*terms[2:], builder.fadd(*terms[:2])]
        builder.store(terms[0], pointer(4, arguments[5]), align=4)

    return numba.void(rows, numba.int64, numba.int64, weights, out, numba.int64), emit


blend_rows: Callable[[Any, int, int, Any, Any, int], None] = intrinsic(_blend_rows)
"""Inside a kernel, on contiguous float32 arrays taken as flat, and for `LANES` values of k:

    out[at + k] = sum(weight * rows[start + j * step + k] for j, weight in enumerate(weights))
"""
