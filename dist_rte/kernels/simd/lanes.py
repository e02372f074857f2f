"""`Lanes`, a numba type for one SIMD register of WIDTH float32 numbers,
with arithmetic and elementary functions.

Each lane of a register belongs to a different table row. A kernel therefore reads like scalar code for one
row, and runs on WIDTH rows at once, whatever the dimension. LLVM's auto-vectoriser cannot do this: it gives
up on calls, and loses its gain on short loops.

Lanes have the methods of torch tensors that `dist_rte.formulas` uses, such as `exp` and `clamp_min`. libm
would take the lanes one at a time, so each function here reduces its argument to a short interval and sums a
Taylor series, to within a few float32 ulps. Each passes a NaN on, so that divergence is noticed.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from dist_rte.kernels.jit import add_method, inlined

# For annotations. Values of this type exist only in compiled code.
Lanes: TypeAlias = Any

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
WIDTH = 16 if _HAS_AVX512 else 8

FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):
    """The numba type of a SIMD register: WIDTH floats (`lanes_type`), or WIDTH booleans (`mask_type`)."""

    def __init__(self, name: str) -> None:
        super().__init__(name)


lanes_type, mask_type = _Vector("Lanes"), _Vector("Mask")
register_model(_Vector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS if kind == lanes_type else BITS)
)


def broadcast(builder: Any, scalar: Any) -> Any:
    """Emit LLVM code that copies a scalar into every lane of a vector, and return the vector."""
    empty = ir.VectorType(scalar.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, scalar, ir.IntType(32)(0)), empty, INTEGERS(0)
    )


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call of the LLVM intrinsic `llvm.<name>`, whose return type is `result`,
    and return its value.
    """
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a numba lowering function that also accepts scalar operands.

    A scalar is cast to float32 and broadcast, so that no constant can promote the arithmetic to float64.
    """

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
    """Define a Python operator, such as `operator.add`, for lanes. `emit` generates its LLVM code."""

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
    """Return a function of one register, for use in kernels, whose LLVM code `emit` generates."""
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


splat = _unary(lambda builder, x: x)  # a number in every lane
square_root = _llvm_function("sqrt")
absolute = _llvm_function("fabs")
nearest_integer = _llvm_function("rint")
power_of_two = _unary(_power_of_two)  # of a whole exponent in [-126, 127]
binary_exponent = _unary(_binary_exponent)  # floor(log2(x)) of a positive x
sum_across = _unary(_sum_across, types.float32)  # the sum of the lanes, as a scalar
# 0, 1, ..., WIDTH - 1
lane_numbers = intrinsic(lambda typing: (lanes_type(), lambda *_: FLOATS([float(n) for n in range(WIDTH)])))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, return `chosen` where the mask is true and `otherwise` elsewhere,
    as `torch.where` does.
    """
    return lanes_type(mask, chosen, otherwise), _lowering(
        lambda builder, *operands: builder.select(*operands)
    )


_LN2 = math.log(2)
# Taylor coefficients, highest power first. All but the first are series in x².
_EXPM1 = tuple(1 / math.factorial(n) for n in range(7, 0, -1))
_SINH = tuple(1 / math.factorial(2 * n + 1) for n in range(6, -1, -1))
_COSH = tuple(1 / math.factorial(2 * n) for n in range(6, -1, -1))
_ATANH = tuple(1 / (2 * n + 1) for n in range(7, -1, -1))
_SHORT_ATANH = _ATANH[-4:]


def _method(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Register a function `_name(x, ...)` as the method `x.name(...)` of lanes."""
    add_method(
        type(lanes_type), function.__name__.removeprefix("_"), function, lambda _: function, inline=True
    )
    return function


@inlined
def _series(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Evaluate a polynomial at x by Horner's rule. The coefficient of the highest power comes first."""
    total = splat(coefficients[0])
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inlined
def _around_multiple_of_pi(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return x - n·π for the nearest whole n, and (-1)ⁿ.

    π is subtracted in two parts, of which the first is exact in float32, to limit rounding.
    """
    turns = nearest_integer(x * (1 / math.pi))
    odd = absolute(turns - 2 * nearest_integer(turns * 0.5))
    return x - turns * 3.140625 - turns * (math.pi - 3.140625), 1 - 2 * odd


@_method
def _sqrt(x: Lanes) -> Lanes:
    return square_root(x)


@_method
def _abs(x: Lanes) -> Lanes:
    return absolute(x)


@_method
def _clamp_min(x: Lanes, bound: Lanes) -> Lanes:
    return where(x < bound, bound, x)


@_method
def _clamp_max(x: Lanes, bound: Lanes) -> Lanes:
    return where(x > bound, bound, x)


@_method
def _maximum(x: Lanes, other: Lanes) -> Lanes:
    return x.clamp_min(other)


@_method
def _exp(x: Lanes) -> Lanes:
    """Return eˣ, or zero for x < -40: products of smaller numbers are subnormal,
    which many CPUs handle slowly.
    """
    halvings = nearest_integer(where(x > -41, x, -41).clamp_max(88) * (1 / _LN2))
    rest = x - halvings * _LN2
    return where(x < -40, 0, (1 + rest * _series(rest, _EXPM1)) * power_of_two(halvings))


@_method
def _expm1(x: Lanes) -> Lanes:
    return where(absolute(x) < 0.35, x * _series(x, _EXPM1), x.exp() - 1)


@_method
def _log1p(x: Lanes) -> Lanes:
    """Return log(1 + x) for x ≥ 0, from the identity log(1 + f) = 2 atanh(f / (2 + f))."""
    exponent = binary_exponent((1 + x) * math.sqrt(2))
    fraction = where(exponent > 0, (1 + x) * power_of_two(-exponent) - 1, x)
    ratio = fraction / (2 + fraction)
    return exponent * _LN2 + 2 * ratio * _series(ratio * ratio, _SHORT_ATANH)


@_method
def _sinh(x: Lanes) -> Lanes:
    """Return sinh(x) for x ≥ 0."""
    grown = x.exp()
    return where(x < 1, x * _series(x * x, _SINH), 0.5 * grown - 0.5 / grown)


@_method
def _cosh(x: Lanes) -> Lanes:
    """Return cosh(x) for x ≥ 0."""
    grown = x.exp()
    return 0.5 * grown + 0.5 / grown


@_method
def _sin(x: Lanes) -> Lanes:
    rest, sign = _around_multiple_of_pi(x)
    return sign * rest * _series(-rest * rest, _SINH)


@_method
def _cos(x: Lanes) -> Lanes:
    rest, sign = _around_multiple_of_pi(x)
    return sign * _series(-rest * rest, _COSH)


@_method
def _atan2(y: Lanes, x: Lanes) -> Lanes:
    """Return atan2(y, x) for y > 0. Reflections and a rotation by π/4 bring the angle
    within π/8 of zero for the series.
    """
    steep = y > absolute(x)
    rise, run = where(steep, absolute(x), y), where(steep, y, absolute(x))
    turned = rise > run * math.tan(math.pi / 8)
    slope = where(turned, rise - run, rise) / where(turned, rise + run, run)
    angle = where(turned, math.pi / 4, 0) + slope * _series(-slope * slope, _ATANH)
    angle = where(steep, math.pi / 2 - angle, angle)
    return where(x < 0, math.pi - angle, angle)
