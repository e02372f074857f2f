"""Pointers for kernels, and squares: WIDTH registers that hold a WIDTH × WIDTH matrix.

A *tile* is a pointer to lanes, and holds WIDTH rows of a table transposed: `tile[c]` is coordinate c of
each row. Nothing here checks bounds.
"""

import operator
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from dist_rte.kernels.jit import OPTIONS
from dist_rte.kernels.lanes import FLOATS, INTEGERS, WIDTH, broadcast, call_llvm, lanes_type

Tile: TypeAlias = Any
Pointer: TypeAlias = Any
Square: TypeAlias = Any

_tile_type = types.CPointer(lanes_type)
_square_type = types.UniTuple(lanes_type, WIDTH)
_INT32 = ir.IntType(32)
_FUSABLE = ["contract"]


def allocate_lanes(count: int) -> np.ndarray:
    """Zeroed memory for `count` lanes values, aligned as registers need."""
    spare = np.zeros((count + 1) * WIDTH, np.float32)
    start = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[start : start + count * WIDTH]


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """A pointer to the first element of an array."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), lower


def _reinterpretation(result: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return intrinsic(lambda typing, pointer: (result(pointer), lower))


as_tile = _reinterpretation(_tile_type)
as_floats = _reinterpretation(types.CPointer(types.float32))


@intrinsic
def _advance(typing: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.intp), lambda context, builder, call, values: builder.gep(
        values[0], values[1:]
    )


@overload(operator.add, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _pointer_plus_count(pointer: Any, count: Any) -> Any:
    return (lambda pointer, count: _advance(pointer, count)) if isinstance(pointer, types.CPointer) else None


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", INTEGERS(list(range(WIDTH))), broadcast(builder, count))


def _load_some(builder: Any, floats: Any, count: Any) -> Any:
    operands = floats, _INT32(4), _first_lanes(builder, count), FLOATS(None)
    return call_llvm(builder, f"masked.load.v{WIDTH}f32.p0", FLOATS, *operands)


def _store_some(builder: Any, floats: Any, count: Any, lanes: Any) -> None:
    operands = lanes, floats, _INT32(4), _first_lanes(builder, count)
    call_llvm(builder, f"masked.store.v{WIDTH}f32.p0", ir.VoidType(), *operands)


@intrinsic
def load_some(typing: Any, floats: Any, count: Any) -> Any:
    """Up to WIDTH consecutive floats, and zeros after the first `count`."""

    return lanes_type(floats, types.int32), lambda context, builder, call, values: _load_some(
        builder, *values
    )


@intrinsic
def store_some(typing: Any, floats: Any, count: Any, lanes: Any) -> Any:
    return types.void(floats, types.int32, lanes), lambda context, builder, call, values: _store_some(
        builder, *values
    )


def _prefetcher(to_write: bool) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        call_llvm(
            builder, "prefetch.p0", ir.VoidType(), values[0], _INT32(int(to_write)), _INT32(2), _INT32(1)
        )

    return intrinsic(lambda typing, floats: (types.void(floats), lower))


prefetch = _prefetcher(to_write=False)  # start to bring a line into the cache
reserve = _prefetcher(to_write=True)  # and to take it from any other core that holds it


@intrinsic
def take_ticket(typing: Any, counter: Any) -> Any:
    """Add one to a counter that threads share, and return what it held."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], values[0].type.pointee(1), "monotonic")

    return counter.dtype(counter), lower


def _elements(builder: Any, pointer: Any) -> list[Any]:
    return [builder.gep(pointer, [_INT32(index)]) for index in range(WIDTH)]


def _each_lane(builder: Any, tile: Any) -> list[Any]:
    """The lanes of `tile[0]`, each spread over a whole register."""
    floats = builder.bitcast(tile, ir.FloatType().as_pointer())
    return [broadcast(builder, builder.load(element)) for element in _elements(builder, floats)]


@intrinsic
def zero_square(typing: Any) -> Any:
    return _square_type(), lambda context, builder, *_: cgutils.pack_array(builder, [FLOATS(None)] * WIDTH)


@intrinsic
def load_square(typing: Any, tile: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return cgutils.pack_array(
            builder, [builder.load(element) for element in _elements(builder, values[0])]
        )

    return _square_type(tile), lower


@intrinsic
def store_square(typing: Any, tile: Any, square: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        for row, element in zip(
            cgutils.unpack_tuple(builder, values[1]), _elements(builder, values[0]), strict=True
        ):
            builder.store(row, element)

    return types.void(tile, square), lower


def _rows(builder: Any, table: Any, stride: Any, ids: Any) -> Iterator[tuple[Any, Any]]:
    """Each of WIDTH ids, with a pointer to its row."""
    for element in _elements(builder, ids):
        row = builder.sext(builder.load(element), stride.type)
        yield row, builder.gep(table, [builder.mul(row, stride)])


@intrinsic
def load_rows(typing: Any, table: Any, stride: Any, ids: Any, count: Any) -> Any:
    """`load_some` of WIDTH rows."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        rows = [_load_some(builder, row, values[3]) for _, row in _rows(builder, *values[:3])]
        return cgutils.pack_array(builder, rows)

    return _square_type(table, types.intp, ids, types.int32), lower


@intrinsic
def store_rows(typing: Any, table: Any, stride: Any, ids: Any, count: Any, square: Any, spare: Any) -> Any:
    """`store_some` of WIDTH rows. One whose id is negative goes to `spare`, which saves a branch."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        contents = cgutils.unpack_tuple(builder, values[4])
        for (number, row), lanes in zip(_rows(builder, *values[:3]), contents, strict=True):
            is_skipped = builder.icmp_signed("<", number, number.type(0))
            _store_some(builder, builder.select(is_skipped, values[5], row), values[3], lanes)

    return types.void(table, types.intp, ids, types.int32, square, spare), lower


@intrinsic
def transposed(typing: Any, square: Any) -> Any:
    """By log2(WIDTH) perfect shuffles, which interleave the first half of the rows with the second."""
    half = WIDTH // 2
    zips = [INTEGERS([start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)]) for start in (0, half)]

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0])
        for _ in range(half.bit_length()):
            rows = [
                builder.shuffle_vector(rows[n], rows[n + half], order) for n in range(half) for order in zips
            ]
        return cgutils.pack_array(builder, rows)

    return square(square), lower


@intrinsic
def add_outer(typing: Any, square: Any, lanes: Any, tile: Any) -> Any:
    """Row j of the result is square[j] + lanes · (lane j of tile[0])."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, values[0]), _each_lane(builder, values[2]), strict=True)
        rows = [
            builder.fadd(row, builder.fmul(values[1], lane, flags=_FUSABLE), flags=_FUSABLE)
            for row, lane in pairs
        ]
        return cgutils.pack_array(builder, rows)

    return square(square, lanes, tile), lower


@intrinsic
def combine_rows(typing: Any, square: Any, tile: Any) -> Any:
    """The sum over j of square[j] · (lane j of tile[0]), in two chains to hide the adder's latency."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, values[0]), _each_lane(builder, values[1]), strict=True)
        terms = [builder.fmul(row, lane, flags=_FUSABLE) for row, lane in pairs]
        for index in range(2, WIDTH):
            terms[index] = builder.fadd(terms[index - 2], terms[index], flags=_FUSABLE)
        return builder.fadd(*terms[-2:])

    return lanes_type(square, tile), lower
