"""Arithmetic on tiles beyond the operators: selection, rounding, reductions and dot products."""

from __future__ import annotations

import functools
import typing
from typing import overload

from llvmlite import ir

from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import ELEMENTS, first_lanes, steps
from lite.delegates.numba.native.tile import (
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    Cell,
    CellType,
    Numbers,
    Operand,
    Site,
    Tile,
    as_int,
    as_tile,
    call,
    cast,
    cell_of,
    each,
    element,
    is_float,
    lanewise,
    reinterpreted,
    shuffle,
    single,
    standing_for,
)

ROUNDER = 12582912.0
"""1.5 * 2**23. A float near it has no fraction bits, and its low bits are an integer's."""


@overload
def select(condition: Tile, chosen: Operand, otherwise: Operand) -> Tile: ...
@overload
def select(condition: bool, chosen: Numbers, otherwise: Numbers | float) -> Numbers: ...
@macro
def select(condition: Tile | bool, chosen: Operand, otherwise: Operand) -> Operand:
    return each(Site.builder.select, condition, chosen, otherwise)


@macro
def within(values: Tile, count: int, otherwise: Operand) -> Tile:
    """The first `count` lanes of the values, and `otherwise` in the rest."""
    return select(first_lanes(count), values, otherwise)


@macro
def maximum(x: Numbers, bound: Numbers | float) -> Numbers:
    """A NaN in `x` stays. In this form it is one instruction."""
    return standing_for(x, select(as_tile(x) < bound, bound, as_tile(x)))


@macro
def minimum(x: Numbers, bound: Numbers | float) -> Numbers:
    return standing_for(x, select(as_tile(x) > bound, bound, as_tile(x)))


@macro
def clamp(x: Numbers, low: Numbers | float, high: Numbers | float) -> Numbers:
    return minimum(maximum(x, low), high)


def is_index(x: int, end: int) -> bool:
    """Whether 0 <= x < end, in one comparison. `end` is not negative."""
    return typing.cast(bool, each(functools.partial(Site.builder.icmp_unsigned, "<"), x, end))


@macro
def fma(a: Operand, b: Operand, addend: Operand) -> Tile:
    return lanewise("llvm.fmuladd", a, b, addend)


@macro
def absolute(x: Tile) -> Tile:
    return lanewise("llvm.fabs", x)


@macro
def sqrt(x: Tile) -> Tile:
    return lanewise("llvm.sqrt", x)


@macro
def rows_from(first: int, count: int, total: int) -> Tile:
    """The indices of a tile's rows. Past the end they repeat the last, which is then just done twice."""
    return minimum(steps(count) + first, total - 1)


@macro
def quantize(x: Tile, scale: Operand, zero_point: Operand, low: Operand, high: Operand) -> Tile:
    """round(x * scale) + zero_point, half to even and clamped, as floats offset by `ROUNDER`."""
    return clamp(fma(x, scale, zero_point + ROUNDER), low + ROUNDER, high + ROUNDER)


@macro
def narrow(quantized: Tile, kind: str = "u8") -> Tile:
    """What `quantize` gave, as integers to store."""
    return cast("trunc", cast("bitcast", quantized, I32), ELEMENTS[kind])


@macro
def combine(operation: str, a: Tile, b: Tile) -> Tile:
    """The "sum", "max" or "min". A NaN in either operand stays."""
    if operation == "sum":
        return a + b
    extreme = maximum(a, b) if operation == "max" else minimum(a, b)
    if not is_float(b.type):
        return extreme
    # All bits set make a NaN too, and setting them is quicker than choosing.
    real, whole = (F32, I32) if element(b.type) == F32 else (F64, I64)
    return cast("bitcast", cast("bitcast", extreme, whole) | cast("sext", b.is_nan(), whole), real)


@macro
def doubled(x: Operand) -> Tile:
    """Floats or integers as doubles, in which long sums do not drift."""
    return cast("fpext" if is_float(as_tile(x).type) else "sitofp", x, F64)


@macro
def rounded(x: Tile) -> Tile:
    """Doubles as floats."""
    return cast("fptrunc", x, F32)


IDENTITIES = {"sum": 0.0, "max": float("-inf"), "min": float("inf")}


@macro
def across_rows(operation: str, tile: Tile) -> Tile:
    return functools.reduce(functools.partial(combine, operation), tile)


@macro
def across_lanes(operation: str, tile: Tile) -> Tile:
    """Each vector reduced to a scalar, by halving."""
    while (half := tile.type.count // 2) > 0:
        low, high = (_some_lanes(tile, range(start, start + half)) for start in (0, half))
        tile = combine(operation, low, high)
    return each(lambda cell: Site.builder.extract_element(cell, I32(0)), tile)


def _some_lanes(tile: Tile, lanes: range) -> Tile:
    return each(lambda cell: shuffle(cell, cell, lanes), tile)


@macro
def any_lane(mask: Tile) -> bool:
    return as_int(cast("zext", reinterpreted(mask, ir.IntType(mask.type.count)), I64)) != 0


@macro
def first_equal(vector: Tile, wanted: Operand) -> int:
    """The first lane that holds `wanted` or a NaN, or else the number of lanes."""
    bits = Site.builder.bitcast(((vector == wanted) | vector.is_nan()).only, ir.IntType(vector.type.count))
    count = call(f"llvm.cttz.i{vector.type.count}", bits.type, bits, ir.IntType(1)(0))
    return as_int(cast("zext", single(count), I64))


@macro
def leading_zeros(x: int) -> int:
    return as_int(single(call("llvm.ctlz.i64", I64, cell_of(x), I1(0))))


@macro
def trailing_zeros(x: int) -> int:
    """`x` is not 0."""
    return as_int(single(call("llvm.cttz.i64", I64, cell_of(x), I1(1))))


@macro
def count_ones(x: int) -> int:
    return as_int(lanewise("llvm.ctpop", x))


@macro
def add_products(sums: Tile, shorts: Tile, weights: Tile) -> Tile:
    """Add to each 32-bit lane a 16-bit value times a weight, which the lane holds and which fits 16 bits."""
    if Site.target.architecture == "x86_64":  # half a dot product is quicker than its 32-bit multiply
        return dot(sums, cast("zext", shorts, I32), weights, "i16")
    return sums + cast("sext", shorts, I32) * cast("sext", cast("trunc", weights, I16), I32)


@macro
def dot(sums: Tile, activations: Tile, weights: Tile, kind: str) -> Tile:
    """Add to each 32-bit lane the dot product of the `kind` elements that the operands hold there."""
    native = _DOT_INSTRUCTIONS.get((Site.target.architecture, kind)) if not Site.target.is_emulated else None
    return each(native or functools.partial(_portable_dot, kind), sums, activations, weights)


def _as(cell: Cell, element: CellType) -> Cell:
    return reinterpreted(single(cell), ir.VectorType(element, cell.type.count * 32 // element.width)).only


def _x86_bytes(sums: Cell, a: Cell, w: Cell) -> Cell:
    return call(f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, a, w)


def _x86_words(sums: Cell, a: Cell, w: Cell) -> Cell:
    if Site.target.byte_dot:
        return call(f"llvm.x86.avx512.vpdpwssd.{32 * sums.type.count}", sums.type, sums, a, w)
    # Not pmaddubsw on the bytes themselves: it saturates.
    name = "llvm.x86.avx512.pmaddw.d.512" if sums.type.count == 16 else "llvm.x86.avx2.pmadd.wd"
    return (single(sums) + single(call(name, sums.type, _as(a, I16), _as(w, I16)))).only


def _arm_bytes(sums: Cell, a: Cell, w: Cell) -> Cell:
    return call("llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, _as(a, I8), _as(w, I8))


def _portable_dot(kind: str, sums: Cell, a: Cell, w: Cell) -> Cell:
    builder, ways = Site.builder, 32 // ELEMENTS[kind].width
    wide = ir.VectorType(I32, sums.type.count * ways)
    a = (builder.zext if kind == "u8" else builder.sext)(_as(a, ELEMENTS[kind]), wide)
    products = builder.mul(a, builder.sext(_as(w, ELEMENTS[kind]), wide))
    parts = [shuffle(products, products, range(way, wide.count, ways)) for way in range(ways)]
    return (single(sums) + single(functools.reduce(builder.add, parts))).only


_DOT_INSTRUCTIONS = {
    ("x86_64", "u8"): _x86_bytes,
    ("x86_64", "i16"): _x86_words,
    ("aarch64", "i8"): _arm_bytes,
}
