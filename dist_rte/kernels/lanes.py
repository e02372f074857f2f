"""A numba type for one SIMD register of float32, in which each lane works on a different row.

Kernels read like scalar code for one row and run on WIDTH rows at once, whatever the dimension or the
factors. LLVM's auto-vectoriser cannot do this: it gives up on calls, and loses its gain on short loops.
Lanes answer to the method names of torch tensors, so they can run `dist_rte.formulas`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

# Only compiled code has values of this.
Lanes: TypeAlias = Any

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
WIDTH = 16 if _HAS_AVX512 else 8

FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


lanes_type, mask_type = _Vector("Lanes"), _Vector("Mask")
register_model(_Vector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS if kind == lanes_type else BITS)
)


def broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, scalar, ir.IntType(32)(0)), empty, INTEGERS(0)
    )


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numbers among the operands become float32 in every lane, so no constant can promote to float64."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        operands = [
            value
            if isinstance(kind, _Vector)
            else broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, call.args, strict=True)
        ]
        return emit(builder, *operands)

    return lower


def _operator(function: Any, result: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            return signature(result, *operands) if lanes_type in operands else None

    for kinds in (
        [(_Vector,)] if arity == 1 else [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]
    ):
        lower_builtin(function, *kinds)(_lowering(emit))


def _arithmetic(instruction: str, flags: list[str]) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=flags)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


# `contract` permits fused multiply-adds. No flag permits reordering, or assuming that there is no NaN.
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _operator(getattr(operator, _prefix + _name), lanes_type, _arithmetic(_instruction, ["contract"]))
_operator(operator.neg, lanes_type, _arithmetic("fneg", []), arity=1)
_operator(operator.lt, mask_type, _comparison("<"))
_operator(operator.gt, mask_type, _comparison(">"))


def _unary(emit: Callable[..., Any], result: Any = lanes_type) -> Any:
    return intrinsic(lambda typing, x: (result(x), _lowering(emit)))


def _llvm_function(name: str) -> Any:
    return _unary(lambda builder, x: call_llvm(builder, f"{name}.v{WIDTH}f32", FLOATS, x))


def _power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, INTEGERS), INTEGERS(127))
    return builder.bitcast(builder.shl(biased, INTEGERS(23)), FLOATS)


def _binary_exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, INTEGERS), INTEGERS(23))
    return builder.sitofp(builder.sub(biased, INTEGERS(127)), FLOATS)


def _sum_across(builder: Any, x: Any) -> Any:
    return call_llvm(builder, f"vector.reduce.fadd.v{WIDTH}f32", ir.FloatType(), ir.FloatType()(0), x)


splat = _unary(lambda builder, x: x)
square_root = _llvm_function("sqrt")
absolute = _llvm_function("fabs")
nearest_integer = _llvm_function("rint")
power_of_two = _unary(_power_of_two)  # of a whole exponent in [-126, 127]
binary_exponent = _unary(_binary_exponent)  # floor(log2(x)) of a positive x
sum_across = _unary(_sum_across, types.float32)
lane_numbers = intrinsic(lambda typing: (lanes_type(), lambda *_: FLOATS([float(n) for n in range(WIDTH)])))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return lanes_type(mask, chosen, otherwise), _lowering(
        lambda builder, *operands: builder.select(*operands)
    )
