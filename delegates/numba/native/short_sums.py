"""Multiplying bytes into 16-bit sums, which x86 does twice as fast as into 32-bit ones."""

from __future__ import annotations

from llvmlite import ir

from lite.delegates.numba.native.arithmetic import clamp, dot
from lite.delegates.numba.native.macro import opaque
from lite.delegates.numba.native.tile import (
    I16,
    I32,
    Site,
    Tile,
    call,
    cast,
    constant,
    each,
    reinterpreted,
    shuffle,
    single,
)

LOWEST_SHORT = -(2**15)


def x86(names: tuple[str, str], element: ir.IntType, *operands: Tile) -> Tile:
    """An instruction by its names in AVX2 and AVX-512."""
    bits = operands[0].type.count * operands[0].type.element.width
    name = f"llvm.x86.avx2.{names[0]}" if bits == 256 else f"llvm.x86.avx512.{names[1]}.512"
    result = ir.VectorType(element, bits // element.width)
    return each(lambda *cells: call(name, result, *cells), *operands)


def pair_products(unsigned: Tile, signed: Tile) -> Tile:
    """The sums of the products of two neighbouring bytes. They saturate at 16 bits."""
    if not Site.target.is_emulated:
        return x86(("pmadd.ub.sw", "pmaddubs.w"), I16, unsigned, signed)
    products = cast("zext", unsigned, I32) * cast("sext", signed, I32)
    even, odd = (
        each(lambda cell, way=way: shuffle(cell, cell, range(way, cell.type.count, 2)), products)
        for way in range(2)
    )
    return cast("trunc", clamp(even + odd, LOWEST_SHORT, ~LOWEST_SHORT), I16)


def widened_sums(shorts: Tile) -> Tile:
    """The 32-bit sums of two neighbours."""
    words = ir.VectorType(I32, shorts.type.count // 2)
    zeros, ones = (single(constant(words, word)) for word in (0, 0x00010001))
    return dot(zeros, reinterpreted(shorts, words), ones, "i16")


def in_order(sums: Tile) -> Tile:
    """Left to reorder additions, LLVM runs out of registers."""
    return sums if Site.target.is_emulated else opaque(sums)
