"""Non-linear functions of float tiles, accurate to a few units in the last place.

The polynomials are minimax fits over the ranges that the comments give.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from lite.compiler.expressions import Activation
from lite.delegates.numba.calls.images import Window
from lite.delegates.numba.calls.products import Matmul
from lite.delegates.numba.native.arithmetic import ROUNDER, absolute, clamp, fma, maximum, minimum, select
from lite.delegates.numba.native.macro import abreast, macro, opaque
from lite.delegates.numba.native.memory import store_rows
from lite.delegates.numba.native.tile import (
    F32,
    F64,
    I32,
    I64,
    Addresses,
    Operand,
    Tile,
    as_int,
    as_tile,
    cast,
    choose,
    lanewise,
    switch,
)

# (e**r - 1 - r) / r**2 for |r| <= ln(2) / 2
_EXP_TAIL = (0.500000006, 0.166665428, 0.0416662815, 0.00836660633, 0.00139464852)
# 2**r for |r| <= 1/2
_EXP2 = (1.0, 0.693146978, 0.240222421, 0.0555073372, 0.00967151264, 0.00132647333)
# q in powers of r**2, for which 2**r = (q + r) / (q - r), for |r| <= 1/2
_EXP2_QUOTIENT = (2.88540812, 0.115236065)
# P(X > x) exp(x**2 / 2) / t for a normal X, in powers of t = 1 / (x + 3.75), for x from 0 to 13
_NORMAL_TAIL = (0.398633894, 1.51811163, 4.56984095, 26.3400574, -37.8748401, 507.111148, -681.935566)
# sin(2 pi t) / t in powers of t**2, for |t| <= 1/4
_SINE = (6.28318528, -41.3416807, 81.6024847, -76.5813848, 39.7615108)
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4


def polynomial(x: Tile, coefficients: Sequence[float], *, in_step: bool = False) -> Tile:
    highest, second, *lower = reversed(coefficients)
    total = fma(x, highest, second)
    for coefficient in lower:
        total = fma(x, abreast(total) if in_step else total, coefficient)
    return total


def _power_of_two(exponent: Tile) -> Tile:
    return cast("bitcast", (exponent + 127) << 23, F32)


def _reduced(x: Tile) -> tuple[Tile, Tile]:
    """n and e**r - 1, where x = n ln(2) + r."""
    shifted = fma(x, 1 / math.log(2), ROUNDER)
    n = shifted - ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    return cast("bitcast", shifted, I32) - 0x4B400000, fma(r * r, polynomial(r, _EXP_TAIL), r)


@macro
def exp(x: Tile) -> Tile:
    n, rest = _reduced(clamp(x, -104.0, 89.0))
    half = n >> 1  # two factors, since 2**n alone may not be a float where the result is
    return (rest + 1.0) * _power_of_two(half) * _power_of_two(n - half)


def _exp_in_parts(x: Tile, sign: float) -> tuple[Tile, Tile]:
    """r and 2**n, where e**(sign x) = 2**r 2**n, for |x| <= 88."""
    factor, biased = sign / math.log(2), ROUNDER + 127
    shifted = fma(x, factor, biased)
    return fma(x, factor, biased - shifted), cast("bitcast", cast("bitcast", shifted, I32) << 23, F32)


@macro
def exp_of_negative(x: Tile) -> Tile:
    """Quicker, for x <= 0. It gives exactly 0 once the result would be denormal."""
    r, power = _exp_in_parts(maximum(x, -88.0), 1.0)
    return polynomial(r, _EXP2) * power


def _expm1_of_negative(x: Tile) -> Tile:
    n, rest = _reduced(maximum(x, -88.0))
    scale = _power_of_two(n)
    return fma(rest, scale, scale - 1.0)


def logistic(x: Tile) -> Tile:
    """Its division serves the exponential too. At the lower clamp the divisor is infinite, which gives 0."""
    r, power = _exp_in_parts(clamp(x, -88.0, 88.0), -1.0)
    q = polynomial(r * r, _EXP2_QUOTIENT)
    return (q - r) / fma(q + r, power, q - r)


def tanh(x: Tile) -> Tile:
    less_one = _expm1_of_negative(absolute(x) * -2.0)
    return lanewise("llvm.copysign", less_one / (less_one + 2.0), x)


def elu(x: Tile) -> Tile:
    return select(x < 0.0, _expm1_of_negative(x), x)


def gelu(x: Tile) -> Tile:
    """x P(X <= x), which is max(x, 0) - |x| P(X > |x|)."""
    distance = minimum(absolute(x), 13.0)
    t, square, factor = 1.0 / (distance + 3.75), distance * distance, -0.5 / math.log(2)
    shifted = fma(square, factor, ROUNDER)
    fraction = polynomial(fma(square, factor, ROUNDER - shifted), _EXP2, in_step=True)
    bell = cast("bitcast", cast("bitcast", fraction, I32) + (cast("bitcast", shifted, I32) << 23), F32)
    return fma(-(distance * t) * polynomial(t, _NORMAL_TAIL, in_step=True), bell, maximum(x, 0.0))


def log(x: Tile) -> Tile:
    # x = m 2**n with m between sqrt(1/2) and sqrt(2); then ln(m) = 2 atanh(s).
    n = (cast("bitcast", x, I32) - 0x3F3504F3) >> 23
    m = cast("bitcast", cast("bitcast", x, I32) - (n << 23), F32)
    s = (m - 1.0) / (m + 1.0)
    finite = fma(cast("sitofp", n, F32), math.log(2), s * polynomial(s * s, (2, 2 / 3, 2 / 5, 2 / 7, 2 / 9)))
    positive = select(x < math.inf, finite, x)
    return select(x <= 0.0, select(x < 0.0, math.nan, -math.inf), positive)


def sine(x: Tile, extra_turns: Operand) -> Tile:
    turns = cast("fpext", x, F64) * (0.5 / math.pi) + cast("fpext", extra_turns, F64)
    t = cast("fptrunc", turns - ((turns + 1.5 * 2**52) - 1.5 * 2**52), F32)
    t = select(absolute(t) > 0.25, lanewise("llvm.copysign", 0.5, t) - t, t)
    return t * polynomial(t * t, _SINE)


def round_to_even(x: Tile) -> Tile:
    rounded = lanewise("llvm.copysign", (absolute(x) + 2.0**23) - 2.0**23, x)
    return select(absolute(x) < 2.0**23, rounded, x)


def floor(x: Tile) -> Tile:
    rounded = round_to_even(x)
    return select(rounded > x, rounded - 1.0, rounded)


def hard_swish(x: Tile) -> Tile:
    return x * clamp(fma(x, 1 / 6, 0.5), 0.0, 1.0)


def leaky(x: Tile, slopes: Tile) -> Tile:
    return select(x < 0.0, x * slopes, x)


def _is_finite(bound: float) -> bool:
    """As an integer, which is worked out once for all tiles."""
    return as_int(opaque(cast("zext", absolute(as_tile(bound)) < math.inf, I64))) > 0


def store_activated(
    a: Matmul | Window,
    addresses: Addresses,
    x: Tile,
    slopes: Callable[[], Tile],
    count: int | None,
    pitch: int | None = None,
) -> None:
    """The end of every float layer: clamp, apply an activation that is cheap enough to be here, store.

    Each case stores its own rows as they are done; merged again, a full tile would spill registers.
    """
    # Comparisons take the multipliers' turns, which tells in a shallow layer.
    x = choose(_is_finite(a.low), partial(maximum, x, a.low), x)
    x = choose(_is_finite(a.high), partial(minimum, x, a.high), x)

    def with_activation(function: Callable[[Tile], Tile]) -> None:
        store_rows(addresses, x, count, function, pitch)

    def with_slopes() -> None:
        by_row = itertools.cycle(slopes())
        with_activation(lambda row: leaky(row, next(by_row)))

    cases = {
        Activation.HARD_SWISH.value: lambda: with_activation(hard_swish),
        Activation.LEAKY.value: with_slopes,
    }
    switch(a.activation, cases, lambda: with_activation(lambda row: row))
