"""Exact operations on each element. A kernel has all those that lead from one kind to another."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from lite.compiler.expressions import Operation
from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.elementwise import LANEWISE_OPERATIONS, Lanewise
from lite.delegates.numba.native.arithmetic import absolute, doubled, maximum, minimum, rounded, select
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import ELEMENTS, load, store
from lite.delegates.numba.native.rare_functions import arctangent, floored_quotient, floored_remainder, power
from lite.delegates.numba.native.tile import F32, F64, I8, I32, I64, Site, Tile, cast, each, switch

Functions = Mapping[int, Callable[[Tile, Tile], Tile]]


def _quotient(x: Tile, y: Tile) -> Tile:
    """The processor would trap on a divisor of 0, and on the lowest integer over -1."""
    return select(y == -1, -x, each(Site.builder.sdiv, x, select((y == 0) | (y == -1), 1, y)))


def _floored(x: Tile, y: Tile) -> Tile:
    quotient = _quotient(x, y)
    return select((quotient * y != x) & ((x ^ y) < 0), quotient - 1, quotient)


def _saturated(x: Tile) -> Tile:
    return select(x < 2.0**31, cast("fptosi", maximum(x, -(2.0**31)), I32), 2**31 - 1)


_COMPARISONS: Functions = {
    Operation.LESS: lambda x, y: cast("zext", x < y, I8),
    Operation.LESS_EQUAL: lambda x, y: cast("zext", x <= y, I8),
    Operation.EQUAL: lambda x, y: cast("zext", x == y, I8),
    Operation.NOT_EQUAL: lambda x, y: cast("zext", x != y, I8),
}
_ON_INTEGERS: Functions = {
    **_COMPARISONS,
    Operation.TO_FLOAT32: lambda x, _: cast("sitofp", x, F32),
    Operation.FROM_FLOAT64: lambda x, _: rounded(cast("bitcast", x, F64)),
    Operation.MINIMUM: minimum,
    Operation.MAXIMUM: maximum,
    Operation.ADD: lambda x, y: x + y,
    Operation.SUB: lambda x, y: x - y,
    Operation.MUL: lambda x, y: x * y,
    Operation.AND: lambda x, y: x & y,
    Operation.XOR: lambda x, y: x ^ y,
    Operation.SHIFT_RIGHT: lambda x, y: x >> y,
    Operation.DIV: _quotient,
    Operation.FLOOR_DIV: _floored,
    Operation.FLOOR_MOD: lambda x, y: x - _floored(x, y) * y,
}
_ON_FLOATS: Functions = {
    **_COMPARISONS,
    Operation.TO_INT32: lambda x, _: _saturated(x),
    Operation.TO_INT64: lambda x, _: select(absolute(x) < 2.0**63, cast("fptosi", x, I64), -(2**63)),
    Operation.TO_FLOAT64: lambda x, _: cast("bitcast", doubled(x), I64),
    Operation.POW: power,
    Operation.ATAN2: arctangent,
    Operation.FLOOR_DIV: floored_quotient,
    Operation.FLOOR_MOD: floored_remainder,
}


def _functions(kind: str, output_kind: str) -> Functions:
    size = KIND_BYTES[output_kind]
    how = "trunc" if size < KIND_BYTES[kind] else "zext" if kind == "u8" else "sext"
    resizing: Functions = {Operation[f"TO_INT{8 * size}"]: lambda x, _: cast(how, x, ELEMENTS[output_kind])}
    known = _ON_FLOATS if kind == "f32" else {**_ON_INTEGERS, **resizing}
    return {operation: known[operation] for operation in LANEWISE_OPERATIONS[kind, output_kind]}


def lanewise(kind: str, output_kind: str) -> Callable[[Lanewise], None]:
    """Bytes that are not converted are bools."""
    lanes, size, functions = Site.target.lanes, KIND_BYTES[output_kind], _functions(kind, output_kind)

    @macro
    def computed(a: Lanewise, at: int) -> Tile:
        x, y = load(a.x + at * a.x_step, kind), load(a.y + at * a.y_step, kind)
        cases = {code: functools.partial(function, x, y) for code, function in functions.items()}
        return switch(a.operation, cases, cases.popitem()[1])

    def kernel(a: Lanewise) -> None:
        for at in range(0, a.size, lanes):
            store(a.output + at * size, computed(a, at), a.size - at)

    return kernel
