"""``exp`` and ``log1p`` on vectors, to a few units in the last place.

Numba calls the C library once for each number; these keep all lanes busy.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.polynomial import Chebyshev, Polynomial

from polytomy.kernels.jit import inlined
from polytomy.kernels.simd import Typed, emit_call, emit_max, primitive

# ln 2 in two parts, of which the first times any exponent is exact.
_LN2_HIGH = math.ldexp(math.floor(math.ldexp(math.log(2.0), 32)), -32)
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds to a whole number, and leaves that number + 1023 in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023.0
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_TWO_TO_52_BITS = 0x4330000000000000
# Numba lets LLVM reorder any operation that has no flags of its own.
_AS_WRITTEN = ("nsz",)


def _constants(vector: Any) -> tuple[Callable[[float], Any], Callable[[int], Any]]:
    """Makers of float and integer constants with as many lanes as ``vector``."""
    count = vector.type.count
    integers = ir.VectorType(ir.IntType(64), count)
    return (
        lambda value: ir.Constant(vector.type, [value] * count),
        lambda value: ir.Constant(integers, [value] * count),
    )


def _emit_polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme: neighbouring terms pair up, so few operations wait for each other."""
    terms = [_constants(x)[0](value) for value in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [emit_call(builder, "fmuladd", high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


@primitive
def exp(typing: Any, vector: Any) -> Typed | None:
    """``exp(x)`` for ``x`` up to 709. Below -708 it is 0."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, whole = _constants(values[0])
        as_floats, as_bits = values[0].type, whole(0).type
        x = emit_max(builder, floats(-709.0), values[0])
        rounded = emit_call(builder, "fmuladd", x, floats(1 / math.log(2.0)), floats(_ROUNDER))
        power = builder.fsub(rounded, floats(_ROUNDER), flags=_AS_WRITTEN)
        for part in (_LN2_HIGH, _LN2_LOW):
            x = emit_call(builder, "fmuladd", power, floats(-part), x)
        series = _emit_polynomial(builder, x, [1 / math.factorial(k) for k in range(13)])
        scale = builder.bitcast(
            builder.shl(builder.bitcast(rounded, as_bits), whole(52)), as_floats
        )
        return builder.fmul(series, scale)

    return (vector(vector), write) if vector.dtype == types.float64 else None


@primitive
def log1p(typing: Any, vector: Any) -> Typed | None:
    """``log(1 + x)`` for finite ``x >= 0``."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, whole = _constants(values[0])
        as_floats, as_bits = values[0].type, whole(0).type
        x, one = values[0], floats(1.0)
        # 1 + x = 2**power * m, with m between sqrt(1/2) and sqrt(2).
        bits = builder.bitcast(builder.fadd(x, one), as_bits)
        biased = builder.lshr(builder.add(bits, whole(_ONE_BITS - _SQRT_HALF_BITS)), whole(52))
        as_float = builder.bitcast(builder.or_(biased, whole(_TWO_TO_52_BITS)), as_floats)
        power = builder.fsub(as_float, floats(2.0**52 + 1023.0), flags=_AS_WRITTEN)
        shrink = builder.bitcast(
            builder.shl(builder.sub(whole(2046), biased), whole(52)), as_floats
        )
        # m - 1 comes from x itself, so a tiny x keeps all its digits.
        excess = emit_call(
            builder, "fmuladd", x, shrink, builder.fsub(shrink, one, flags=_AS_WRITTEN)
        )
        ratio = builder.fdiv(excess, builder.fadd(excess, floats(2.0)))
        atanh_terms = [2 / (2 * k + 1) for k in range(10)]
        series = _emit_polynomial(builder, builder.fmul(ratio, ratio), atanh_terms)
        log_m = builder.fmul(ratio, series)
        return emit_call(builder, "fmuladd", power, floats(math.log(2.0)), log_m)

    return (vector(vector), write) if vector.dtype == types.float64 else None


_SINGLE = tuple(np.float32(c) for c in (-60, 1 / math.log(2.0), math.log(2.0), 1))
# (exp(x) - 1) / x, within ln(2) / 2 of 0.
_FITTED = Chebyshev.interpolate(lambda x: np.expm1(x) / x, 5, [-0.35, 0.35])
_SERIES = tuple(_FITTED.convert(kind=Polynomial).coef.astype(np.float32))


@inlined
def exp_single(x: np.float32) -> np.float32:
    """``exp(x)`` for one float32 ``x <= 0``, in a form that lets the caller's loop vectorise.

    It stays above 1e-26, as products of smaller numbers are subnormal, and slow.
    """
    (deepest, per_ln2, ln2, one), c = _SINGLE, _SERIES
    x = x if x > deepest else deepest
    power = np.rint(x * per_ln2)
    x -= power * ln2
    series = c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * c[5]))))
    return np.float32((one + x * series) * np.int32((np.int32(power) + 127) << 23).view(np.float32))
