"""`Lanes`, a numba type for one SIMD register of WIDTH numbers, with arithmetic and elementary functions.

Each lane of a register belongs to a different table row. A kernel therefore reads like scalar code for one
row, and runs on WIDTH rows at once, whatever the dimension. LLVM's auto-vectoriser cannot do this: it gives
up on calls, and loses its gain on short loops.

Lanes have the methods of torch tensors that `dist_rte.formulas` uses, such as `exp` and `clamp_min`. libm
would take the lanes one at a time, so each function here reduces its argument to a short interval and sums a
Taylor series, to within a few ulps. Each passes a NaN on, so that divergence is noticed.

Lanes are float32 or float64, and numba compiles a kernel once for each precision that its arrays have.
Float64 lanes are as many, and take two of the CPU's registers. A scalar operand takes the precision of the
lanes, and float32 lanes that meet float64 ones are widened.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from dist_rte.kernels.jit import add_method, inlined

# For annotations. Values of this type exist only in compiled code.
Lanes: TypeAlias = Any

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
WIDTH = 16 if _HAS_AVX512 else 8

INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


class _Vector(types.Type):
    """The numba type of a SIMD register, whose precision is that of the scalar type `number`."""

    def __init__(self, number: Any) -> None:
        super().__init__(f"{type(self).__name__}({number})")
        self.number, self.is_float64 = number, number == types.float64
        self.vector = ir.VectorType(ir.DoubleType() if self.is_float64 else ir.FloatType(), WIDTH)


class LanesType(_Vector):
    """The numba type of WIDTH floats."""

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.promote if isinstance(other, LanesType) and other.is_float64 else None


class _MaskType(_Vector):
    """The numba type of WIDTH booleans, from a comparison of lanes of this precision."""


register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
register_model(_MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), WIDTH))
)
lower_cast(LanesType, LanesType)(lambda context, builder, _, wide, value: builder.fpext(value, wide.vector))


def lanes_of(*kinds: Any) -> LanesType:
    """Return the type of lanes that has the greatest precision among these registers and pointers.

    Scalars do not count, so that no constant can promote the arithmetic to float64.
    """
    held = [kind.dtype for kind in kinds if isinstance(kind, types.CPointer)]
    held += [kind for kind in kinds if isinstance(kind, _Vector)]
    numbers = [kind.number if isinstance(kind, _Vector) else kind for kind in held]
    return LanesType(types.float64 if types.float64 in numbers else types.float32)


def llvm_suffix(vector: Any) -> str:
    """Return the part of an LLVM intrinsic's name that stands for this vector type, such as v8f32."""
    return f"v{WIDTH}{vector.element.intrinsic_name}"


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

    Every operand but a mask becomes lanes of the same precision.
    """

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        lanes = lanes_of(*call.args)

        def operand(value: Any, kind: Any) -> Any:
            if isinstance(kind, types.Number):
                return broadcast(builder, context.cast(builder, value, kind, lanes.number))
            return context.cast(builder, value, kind, lanes) if isinstance(kind, LanesType) else value

        return emit(builder, *map(operand, values, call.args))

    return lower


def _operator(function: Any, result: type[_Vector], emit: Callable[..., Any], arity: int = 2) -> None:
    """Define a Python operator, such as `operator.add`, for lanes. `emit` generates its LLVM code."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            if not any(isinstance(kind, LanesType) for kind in operands):
                return None
            return signature(result(lanes_of(*operands).number), *operands)

    pairs = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
    for kinds in [(LanesType,)] if arity == 1 else pairs:
        lower_builtin(function, *kinds)(_lowering(emit))


def _arithmetic(instruction: str, flags: list[str]) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=flags)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


# `contract` permits fused multiply-adds. No flag permits reordering, or assuming that there is no NaN.
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _operator(getattr(operator, _prefix + _name), LanesType, _arithmetic(_instruction, ["contract"]))
_operator(operator.neg, LanesType, _arithmetic("fneg", []), arity=1)
_operator(operator.lt, _MaskType, _comparison("<"))
_operator(operator.gt, _MaskType, _comparison(">"))


def _unary(emit: Callable[..., Any]) -> Any:
    """Return a function of one register, for use in kernels, whose LLVM code `emit` generates."""
    return intrinsic(lambda typing, x: (lanes_of(x)(x), _lowering(emit)))


def _llvm_function(name: str) -> Any:
    return _unary(lambda builder, x: call_llvm(builder, f"{name}.{llvm_suffix(x.type)}", x.type, x))


def _float_format(x: Any) -> tuple[Any, int, int]:
    """Return the integer vector type as wide as x, the bits of x's fractions, and its exponents' bias."""
    is_float64 = isinstance(x.type.element, ir.DoubleType)
    return (ir.VectorType(ir.IntType(64), WIDTH), 52, 1023) if is_float64 else (INTEGERS, 23, 127)


# These two convert through 32-bit integers, for which AVX2 has instructions.
def _power_of_two(builder: Any, exponent: Any) -> Any:
    bits, fraction_bits, bias = _float_format(exponent)
    biased = builder.add(builder.fptosi(exponent, INTEGERS), INTEGERS(bias))
    return builder.bitcast(builder.shl(builder.zext(biased, bits), bits(fraction_bits)), exponent.type)


def _binary_exponent(builder: Any, x: Any) -> Any:
    bits, fraction_bits, bias = _float_format(x)
    biased = builder.trunc(builder.lshr(builder.bitcast(x, bits), bits(fraction_bits)), INTEGERS)
    return builder.sitofp(builder.sub(biased, INTEGERS(bias)), x.type)


def _sum_across(builder: Any, x: Any) -> Any:
    number = x.type.element
    return call_llvm(builder, f"vector.reduce.fadd.{llvm_suffix(x.type)}", number, number(0), x)


def _lane_numbers(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return call.return_type.vector([float(lane) for lane in range(WIDTH)])


splat = _unary(lambda builder, x: x)  # a number in every lane, in float32
square_root = _llvm_function("sqrt")
absolute = _llvm_function("fabs")
nearest_integer = _llvm_function("rint")
power_of_two = _unary(_power_of_two)  # of a whole exponent in [-126, 127]
binary_exponent = _unary(_binary_exponent)  # floor(log2(x)) of a positive x
sum_across = intrinsic(lambda typing, x: (x.number(x), _lowering(_sum_across)))  # of the lanes, as a scalar
lane_numbers = intrinsic(lambda typing: (lanes_of()(), _lane_numbers))  # 0, 1, ..., WIDTH - 1


@intrinsic
def full_like(typing: Any, example: Any, value: Any) -> Any:
    """Return a number in every lane, in the precision of `example`, which is a register or a pointer."""
    return lanes_of(example)(example, value), _lowering(lambda builder, _, lanes: lanes)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, return `chosen` where the mask is true and `otherwise` elsewhere,
    as `torch.where` does.
    """
    return lanes_of(mask, chosen, otherwise)(mask, chosen, otherwise), _lowering(
        lambda builder, *operands: builder.select(*operands)
    )


def _series(coefficient: Callable[[int], float], float32_terms: int, float64_terms: int) -> Any:
    """Return a function, for use in kernels, that sums coefficient(n) · xⁿ by Horner's rule."""

    def emit(builder: Any, x: Any) -> Any:
        terms = float64_terms if isinstance(x.type.element, ir.DoubleType) else float32_terms
        total = x.type([coefficient(terms - 1)] * WIDTH)
        for power in reversed(range(terms - 1)):
            product = builder.fmul(total, x, flags=["contract"])
            total = builder.fadd(product, x.type([coefficient(power)] * WIDTH), flags=["contract"])
        return total

    return _unary(emit)


_LN2 = math.log(2)
# The Taylor series of (eˣ - 1) / x in x, and those of sinh(x) / x, cosh(x) and atanh(x) / x in x².
_expm1_series = _series(lambda n: 1 / math.factorial(n + 1), 7, 13)
_sinh_series = _series(lambda n: 1 / math.factorial(2 * n + 1), 7, 11)
_cosh_series = _series(lambda n: 1 / math.factorial(2 * n), 7, 11)
_atanh_series = _series(lambda n: 1 / (2 * n + 1), 8, 19)
_short_atanh_series = _series(lambda n: 1 / (2 * n + 1), 4, 10)


def _method(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Register a function `_name(x, ...)` as the method `x.name(...)` of lanes."""
    add_method(LanesType, function.__name__.removeprefix("_"), function, lambda _: function, inline=True)
    return function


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
    return where(x < -40, 0, (1 + rest * _expm1_series(rest)) * power_of_two(halvings))


@_method
def _expm1(x: Lanes) -> Lanes:
    return where(absolute(x) < 0.35, x * _expm1_series(x), x.exp() - 1)


@_method
def _log1p(x: Lanes) -> Lanes:
    """Return log(1 + x) for x ≥ 0, from the identity log(1 + f) = 2 atanh(f / (2 + f))."""
    exponent = binary_exponent((1 + x) * math.sqrt(2))
    fraction = where(exponent > 0, (1 + x) * power_of_two(-exponent) - 1, x)
    ratio = fraction / (2 + fraction)
    return exponent * _LN2 + 2 * ratio * _short_atanh_series(ratio * ratio)


@_method
def _sinh(x: Lanes) -> Lanes:
    """Return sinh(x) for x ≥ 0."""
    grown = x.exp()
    return where(x < 1, x * _sinh_series(x * x), 0.5 * grown - 0.5 / grown)


@_method
def _cosh(x: Lanes) -> Lanes:
    """Return cosh(x) for x ≥ 0."""
    grown = x.exp()
    return 0.5 * grown + 0.5 / grown


@_method
def _sin(x: Lanes) -> Lanes:
    rest, sign = _around_multiple_of_pi(x)
    return sign * rest * _sinh_series(-rest * rest)


@_method
def _cos(x: Lanes) -> Lanes:
    rest, sign = _around_multiple_of_pi(x)
    return sign * _cosh_series(-rest * rest)


@_method
def _atan2(y: Lanes, x: Lanes) -> Lanes:
    """Return atan2(y, x) for y > 0. Reflections and a rotation by π/4 bring the angle
    within π/8 of zero for the series.
    """
    steep = y > absolute(x)
    rise, run = where(steep, absolute(x), y), where(steep, y, absolute(x))
    turned = rise > run * math.tan(math.pi / 8)
    slope = where(turned, rise - run, rise) / where(turned, rise + run, run)
    angle = where(turned, math.pi / 4, 0) + slope * _atanh_series(-slope * slope)
    angle = where(steep, math.pi / 2 - angle, angle)
    return where(x < 0, math.pi - angle, angle)
