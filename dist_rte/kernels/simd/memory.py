"""Pointers, loads, stores and small matrix products for kernels, as LLVM intrinsics. Nothing checks bounds.

A *tile* is a pointer to SIMD registers in memory. It holds WIDTH rows of a table, transposed: lane i of
`tile[c]` is coordinate c of row i. A *square* is a tuple of WIDTH registers: a WIDTH × WIDTH matrix that
stays in the CPU's registers. What is loaded through a pointer has that pointer's precision.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import DTypeLike

from dist_rte.kernels.jit import OPTIONS
from dist_rte.kernels.simd.lanes import INTEGERS, WIDTH, broadcast, call_llvm, lanes_of, llvm_suffix

Tile: TypeAlias = Any
Pointer: TypeAlias = Any
Square: TypeAlias = Any

_INT32 = ir.IntType(32)
_FUSABLE = ["contract"]


def allocate_lanes(count: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return a zeroed array with room for `count` SIMD registers, aligned to a register's size."""
    padded = np.zeros((count + 1) * WIDTH, dtype)
    start = -padded.ctypes.data // padded.itemsize % WIDTH
    return padded[start : start + count * WIDTH]


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """Return a pointer to the first element of an array."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), lower


def _reinterpretation(element: Callable[[Any], Any]) -> Any:
    """Return a function, for use in kernels, that casts a pointer. `element` gives its new target's type."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(call.return_type))

    return intrinsic(lambda typing, pointer: (types.CPointer(element(pointer))(pointer), lower))


as_tile = _reinterpretation(lanes_of)
as_floats = _reinterpretation(lambda pointer: lanes_of(pointer).number)


@intrinsic
def item_bytes(typing: Any, floats: Any) -> Any:
    """Return the size in bytes of each number at a pointer, as a constant."""
    return types.intp(floats), lambda context, *_: context.get_constant(
        types.intp, floats.dtype.bitwidth // 8
    )


def _square_of(pointer: Any) -> Any:
    """Return the numba type of a square in the precision of this pointer."""
    return types.UniTuple(lanes_of(pointer), WIDTH)


@intrinsic
def _advance(typing: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.intp), lambda context, builder, call, values: builder.gep(
        values[0], values[1:]
    )


@overload(operator.add, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _pointer_plus_count(pointer: Any, count: Any) -> Any:
    """Define `pointer + count` in kernels as in C: the pointer advanced by `count` elements."""
    return (lambda pointer, count: _advance(pointer, count)) if isinstance(pointer, types.CPointer) else None


def _first_lanes(builder: Any, count: Any) -> Any:
    """Emit a mask that is true in the first `count` lanes."""
    return builder.icmp_signed("<", INTEGERS(list(range(WIDTH))), broadcast(builder, count))


def _load_some(builder: Any, floats: Any, count: Any) -> Any:
    vector = ir.VectorType(floats.type.pointee, WIDTH)
    operands = floats, _INT32(4), _first_lanes(builder, count), vector(None)
    return call_llvm(builder, f"masked.load.{llvm_suffix(vector)}.p0", vector, *operands)


def _store_some(builder: Any, floats: Any, count: Any, lanes: Any) -> None:
    vector = ir.VectorType(floats.type.pointee, WIDTH)
    operands = builder.fptrunc(lanes, vector), floats, _INT32(4), _first_lanes(builder, count)
    call_llvm(builder, f"masked.store.{llvm_suffix(vector)}.p0", ir.VoidType(), *operands)


@intrinsic
def load_some(typing: Any, floats: Any, count: Any) -> Any:
    """Load the first `count` floats at a pointer,
    at most WIDTH, into a register whose other lanes are zero.
    """

    return lanes_of(floats)(floats, types.int32), lambda context, builder, call, values: _load_some(
        builder, *values
    )


@intrinsic
def store_some(typing: Any, floats: Any, count: Any, lanes: Any) -> Any:
    """Store the first `count` lanes of a register, at most WIDTH, at a pointer, rounded to its precision."""
    return types.void(floats, types.int32, lanes), lambda context, builder, call, values: _store_some(
        builder, *values
    )


def _prefetcher(to_write: bool) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        line = builder.bitcast(values[0], cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), line, _INT32(int(to_write)), _INT32(2), _INT32(1))

    return intrinsic(lambda typing, floats: (types.void(floats), lower))


prefetch = _prefetcher(to_write=False)  # starts to load the cache line at a pointer
prefetch_for_write = _prefetcher(to_write=True)  # also takes the line from any other core


@intrinsic
def atomic_increment(typing: Any, counter: Any) -> Any:
    """Atomically add one to the integer at the pointer `counter`, and return its previous value."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], values[0].type.pointee(1), "monotonic")

    return counter.dtype(counter), lower


@intrinsic
def atomic_exchange(typing: Any, pointer: Any, value: Any) -> Any:
    """Atomically store a number at a pointer and return the old one, in order with other reads and writes."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.atomic_rmw("xchg", values[0], values[1], "acq_rel")

    return pointer.dtype(pointer, pointer.dtype), lower


def _elements(builder: Any, pointer: Any) -> list[Any]:
    """Emit pointers to the first WIDTH elements at `pointer`."""
    return [builder.gep(pointer, [_INT32(index)]) for index in range(WIDTH)]


def _each_lane(builder: Any, tile: Any) -> list[Any]:
    """Emit WIDTH registers, of which the j-th has lane j of `tile[0]` in all of its lanes."""
    floats = builder.bitcast(tile, tile.type.pointee.element.as_pointer())
    return [broadcast(builder, builder.load(element)) for element in _elements(builder, floats)]


@intrinsic
def zero_square(typing: Any, tile: Any) -> Any:
    """Return a WIDTH × WIDTH matrix of zeros in the precision of `tile`, as a tuple of registers."""
    zeros = [lanes_of(tile).vector(None)] * WIDTH
    return _square_of(tile)(tile), lambda context, builder, *_: cgutils.pack_array(builder, zeros)


@intrinsic
def load_square(typing: Any, tile: Any) -> Any:
    """Load the WIDTH registers `tile[0]` to `tile[WIDTH - 1]` as a tuple."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return cgutils.pack_array(
            builder, [builder.load(element) for element in _elements(builder, values[0])]
        )

    return _square_of(tile)(tile), lower


@intrinsic
def store_square(typing: Any, tile: Any, square: Any) -> Any:
    """Store a tuple of WIDTH registers in `tile[0]` to `tile[WIDTH - 1]`."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        for row, element in zip(
            cgutils.unpack_tuple(builder, values[1]), _elements(builder, values[0]), strict=True
        ):
            builder.store(row, element)

    return types.void(tile, square), lower


def _rows(builder: Any, table: Any, stride: Any, ids: Any) -> Iterator[tuple[Any, Any]]:
    """For each of the WIDTH row ids at `ids`, emit the id and a pointer to that row of the table."""
    for element in _elements(builder, ids):
        row = builder.sext(builder.load(element), stride.type)
        yield row, builder.gep(table, [builder.mul(row, stride)])


@intrinsic
def load_rows(typing: Any, table: Any, stride: Any, ids: Any, count: Any) -> Any:
    """Load the first `count` floats, at most WIDTH, of each of the WIDTH table rows whose ids are at `ids`.

    Returns a tuple with one zero-padded register for each row. `stride` is the number of floats in a row.
    """

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        rows = [_load_some(builder, row, values[3]) for _, row in _rows(builder, *values[:3])]
        return cgutils.pack_array(builder, rows)

    return _square_of(table)(table, types.intp, ids, types.int32), lower


@intrinsic
def store_rows(typing: Any, table: Any, stride: Any, ids: Any, count: Any, square: Any, discard: Any) -> Any:
    """Store the first `count` lanes of each register in `square` to the table row with
    the matching id at `ids`.

    A register whose id is negative is written to the scratch memory `discard`, which is cheaper than a
    branch.
    """

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        contents = cgutils.unpack_tuple(builder, values[4])
        for (number, row), lanes in zip(_rows(builder, *values[:3]), contents, strict=True):
            is_skipped = builder.icmp_signed("<", number, number.type(0))
            _store_some(builder, builder.select(is_skipped, values[5], row), values[3], lanes)

    return types.void(table, types.intp, ids, types.int32, square, discard), lower


@intrinsic
def transposed(typing: Any, square: Any) -> Any:
    """Return the transpose of a WIDTH × WIDTH matrix held as a tuple of registers.

    It takes log2(WIDTH) perfect shuffles, each of which interleaves the first half of the rows with the
    second.
    """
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
    """Return a matrix of registers plus an outer product:
    row j is square[j] + lanes · (lane j of tile[0]).
    """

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
    """Return a vector-matrix product: the sum over j of square[j] · (lane j of tile[0]).

    Even and odd terms are summed apart, so that an addition need not wait for the one before.
    """

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, values[0]), _each_lane(builder, values[1]), strict=True)
        terms = [builder.fmul(row, lane, flags=_FUSABLE) for row, lane in pairs]
        for index in range(2, WIDTH):
            terms[index] = builder.fadd(terms[index - 2], terms[index], flags=_FUSABLE)
        return builder.fadd(*terms[-2:])

    return square.dtype(square, tile), lower
