"""The innermost loop of a product, as a Numba intrinsic.

Numba cannot be brought to keep a tile of sums in vector registers, so this one loop is spelt out in vectors. They
are LLVM's portable ones, which it turns into `vpmaddwd` or `vpdpwssd` where the processor has them.

A *pair* is two int16 values in one int32. They are neighbours along the axis that the product sums over.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILE_ROWS, TILE_COLUMNS = 8, 32

_INDEX, _INT32 = ir.IntType(64), ir.IntType(32)
_INTS, _FLOATS = ir.VectorType(_INT32, TILE_COLUMNS), ir.VectorType(ir.FloatType(), TILE_COLUMNS)


class _Vectors:
    """Operations on one row of a tile."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def item(self, pointer: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(pointer, [index]))

    def address(self, pointer: Any, index: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(pointer, [index]), kind.as_pointer())

    def load(self, pointer: Any, index: Any, kind: Any) -> Any:
        return self.builder.load(self.address(pointer, index, kind), align=4)

    def repeated(self, value: Any, kind: Any) -> Any:
        first = self.builder.insert_element(kind(None), value, _INT32(0))
        return self.builder.shuffle_vector(first, first, _INTS(None))

    def pair_products(self, left: Any, right: Any) -> Any:
        """For each column, the dot product of its two pairs."""
        builder, count = self.builder, 2 * TILE_COLUMNS
        narrow, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(_INT32, count)
        products = builder.mul(*(builder.sext(builder.bitcast(side, narrow), wide) for side in (left, right)))
        halves = (_INTS(list(range(first, count, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))


def _rows_in_registers(context: Any) -> int:
    """AVX-512 has four times the room of AVX2."""
    _, _, features = context.codegen().magic_tuple()
    return TILE_ROWS if "+avx512bw" in features else TILE_ROWS // 4


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    out, out_width, left, starts, step, left_scales, right, right_scales, pairs = (
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    vectors, at_once = _Vectors(builder), _rows_in_registers(context)
    with cgutils.for_range_slice(builder, _INDEX(0), _INDEX(TILE_ROWS), _INDEX(at_once)) as (first_row, _):
        rows = [builder.add(first_row, _INDEX(row)) for row in range(at_once)]
        left_rows = [builder.gep(left, [vectors.item(starts, row)]) for row in rows]
        sums = [cgutils.alloca_once_value(builder, _INTS(None)) for _ in rows]
        with cgutils.for_range(builder, pairs) as pair:
            right_pairs = vectors.load(right, builder.mul(pair.index, _INDEX(TILE_COLUMNS)), _INTS)
            for left_row, total in zip(left_rows, sums, strict=True):
                left_pair = vectors.repeated(vectors.item(left_row, builder.mul(pair.index, step)), _INTS)
                builder.store(builder.add(builder.load(total), vectors.pair_products(left_pair, right_pairs)), total)
        for row, total in zip(rows, sums, strict=True):
            value = builder.sitofp(builder.load(total), _FLOATS)
            value = builder.fmul(value, vectors.load(right_scales, _INDEX(0), _FLOATS))
            value = builder.fmul(value, vectors.repeated(vectors.item(left_scales, row), _FLOATS), flags=["contract"])
            target = vectors.address(out, builder.mul(row, out_width), _FLOATS)
            builder.store(builder.fadd(builder.load(target, align=4), value, flags=["contract"]), target, align=4)
    return context.get_dummy_value()


@intrinsic
def add_tile(typing, out, out_width, left, starts, step, left_scales, right, right_scales, pairs):  # type: ignore[no-untyped-def]
    """For each row r and column c of a tile, with all arrays taken as flat and nothing checked:

    total = sum(dot(left[starts[r] + k * step], right[k * TILE_COLUMNS + c]) for k in range(pairs))
    out[r * out_width + c] += total * right_scales[c] * left_scales[r]
    """
    index = types.int64
    return types.void(out, index, left, starts, index, left_scales, right, right_scales, index), _generate
