"""Multiplying bytes into 16-bit sums, which x86 does twice as fast as into 32-bit ones."""

from __future__ import annotations

from llvmlite import ir

from lite.delegates.numba.native.arithmetic import clamp
from lite.delegates.numba.native.macro import opaque
from lite.delegates.numba.native.tile import I16, I32, Site, Tile, call, cast, constant, each, shuffle

LOWEST_SHORT = -(2**15)


def x86(names: tuple[str, str], element: ir.IntType, *operands: Tile) -> Tile:
    """An instruction by its names in AVX2 and AVX-512."""
    bits = operands[0].type.count * operands[0].type.element.width
    name = f"llvm.x86.avx2.{names[0]}" if bits == 256 else f"llvm.x86.avx512.{names[1]}.512"
    result = ir.VectorType(element, bits // element.width)
    return each(lambda *cells: call(name, result, *cells), *operands)


def _neighbours_added(tile: Tile) -> Tile:
    even, odd = (
        each(lambda cell, way=way: shuffle(cell, cell, range(way, cell.type.count, 2)), tile)
        for way in range(2)
    )
    return even + odd


def pair_products(unsigned: Tile, signed: Tile) -> Tile:
    """The sums of the products of two neighbouring bytes. They saturate at 16 bits."""
    if Site.target.is_emulated:
        exact = _neighbours_added(cast("zext", unsigned, I32) * cast("sext", signed, I32))
        return cast("trunc", clamp(exact, LOWEST_SHORT, ~LOWEST_SHORT), I16)
    return x86(("pmadd.ub.sw", "pmaddubs.w"), I16, unsigned, signed)


def widened_sums(shorts: Tile) -> Tile:
    """The 32-bit sums of two neighbours."""
    if Site.target.is_emulated:
        return _neighbours_added(cast("sext", shorts, I32))
    return x86(("pmadd.wd", "pmaddw.d"), I32, shorts, Tile([[constant(shorts.type, 1)]]))


def in_order(sums: Tile) -> Tile:
    """Left to reorder additions, LLVM runs out of registers."""
    return sums if Site.target.is_emulated else opaque(sums)
