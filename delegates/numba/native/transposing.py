"""Copies in which loop 1 is contiguous in the source, and loop 2 in the output."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.delegates.numba.calls.movement import INTERLEAVED_PIXELS, TRANSPOSE_SIDE, Copy
from lite.delegates.numba.native.arithmetic import minimum
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load_as, steps, store
from lite.delegates.numba.native.shuffling import joined, picked, transposed
from lite.delegates.numba.native.tile import F32, I8, I16, Addresses, Site, Tile, as_tile, cast, stacked

_STRIP = 128
"""The rows of the source that a transposition takes at a time, so that their lines stay in the cache."""
_ELEMENTS = {1: I8, 2: I16, 4: F32}


@macro
def _load(a: Copy, addresses: Addresses, size: int, count: int) -> Tile:
    values = load_as(addresses, ir.VectorType(_ELEMENTS[size], count))
    return values ^ cast("trunc", as_tile(a.pattern), I8) if size == 1 else values


def transpose(size: int) -> Callable[[Copy], None]:
    """Both loops are at least `TRANSPOSE_SIDE` long. The last square of each overlaps the one before."""
    side = min(TRANSPOSE_SIDE, 4 * Site.target.lanes // size)

    def kernel(a: Copy) -> None:
        for i in range(a.count0):
            for first_k in range(0, a.count2, _STRIP):
                for rough_j in range(0, a.count1, side):
                    j = minimum(rough_j, a.count1 - side)
                    for rough_k in range(first_k, minimum(first_k + _STRIP, a.count2), side):
                        k = minimum(rough_k, a.count2 - side)
                        source = a.source + i * a.source_step0 + size * j + k * a.source_step2
                        output = a.output + i * a.output_step0 + j * a.output_step1 + size * k
                        square = transposed(_load(a, steps(side) * a.source_step2 + source, size, side))
                        store(steps(side) * a.output_step1 + output, square)

    return kernel


def interleave(size: int, channels: int) -> Callable[[Copy], None]:
    """From planes to pixels. Loop 2 is over a few channels, and loop 1 at least `INTERLEAVED_PIXELS` long."""
    count = INTERLEAVED_PIXELS // max(size // 2, 1)

    @macro
    def as_pixels(planes: Tile) -> Tile:
        both = joined(stacked([planes, *[planes[0]] * (channels & 1)]))
        return picked(both, both, [at + count * plane for at in range(count) for plane in range(channels)])

    def kernel(a: Copy) -> None:
        for i in range(a.count0):
            planes = steps(channels) * a.source_step2 + (a.source + i * a.source_step0)
            for rough in range(0, a.count1, count):
                at = minimum(rough, a.count1 - count) * size
                pixels = as_pixels(_load(a, planes + at, size, count))
                store(a.output + i * a.output_step0 + at * channels, pixels)

    return kernel


def separate(size: int, channels: int) -> Callable[[Copy], None]:
    """The reverse of `interleave`: loop 1 is over the channels."""
    count = INTERLEAVED_PIXELS // max(size // 2, 1)

    @macro
    def as_planes(a: Copy, address: int) -> Tile:
        pixels = _load(a, address, size, count * channels)
        return stacked(
            [picked(pixels, pixels, range(n, count * channels, channels)) for n in range(channels)]
        )

    def kernel(a: Copy) -> None:
        for i in range(a.count0):
            planes = steps(channels) * a.output_step1 + (a.output + i * a.output_step0)
            for rough in range(0, a.count2, count):
                at = minimum(rough, a.count2 - count) * size
                store(planes + at, as_planes(a, a.source + i * a.source_step0 + at * channels))

    return kernel
