"""Float products that skip the zeros of their source, of which a ReLU leaves half or more.

A tile is one pixel by several panels, so each multiply-add loads its weights. That is as quick as the dense
tile only from the nearest cache: a block of `MASK_BITS` rows of the panels serves all pixels before the next.
The terms are added in the dense kernel's order, so both give the same sums.
"""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.delegates.numba.calls.declaration import bytes_of, offsets_in
from lite.delegates.numba.calls.products import MASK_BITS, Matmul, Nonzeros, Survey
from lite.delegates.numba.native.activations import store_activated
from lite.delegates.numba.native.arithmetic import count_ones, fma, minimum, select, trailing_zeros
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_as, prefetch, read, steps, store, write
from lite.delegates.numba.native.product_ends import float_pitch, offset_of
from lite.delegates.numba.native.threads import run_calls
from lite.delegates.numba.native.tile import (
    I32,
    I64,
    Site,
    Tile,
    as_int,
    choose,
    looped,
    reinterpreted,
    side_by_side,
)

_BLOCK_BYTES = 4 * MASK_BITS
_NONZEROS, _ENTRY_BYTES = offsets_in(Nonzeros), bytes_of(Nonzeros)


@macro
def _nonzeros(address: int) -> int:
    return as_int(reinterpreted(load_as(address, ir.VectorType(I32, MASK_BITS)) != 0, I64))


def survey() -> Callable[[Survey], None]:
    def kernel(a: Survey) -> None:
        total = 0
        for pixel in range(a.pixels):
            source, slot = (
                a.source + offset_of(a.pixel_offsets, a.source_step, pixel),
                a.masks + _ENTRY_BYTES * pixel,
            )
            for run in range(a.runs):
                start = source + read(a.run_offsets + 8 * run)
                for at in range(0, a.run_bytes, _BLOCK_BYTES):
                    left = (a.run_bytes - at) >> 2
                    mask = _nonzeros(start + at) & ((1 << left) - 1 if left < MASK_BITS else -1)
                    write(slot + _NONZEROS.mask, mask)
                    write(slot + _NONZEROS.source, start + at)
                    total, slot = total + count_ones(mask), slot + _ENTRY_BYTES * a.pixels
        begin, end = (a.sparse, a.dense) if total <= a.most_nonzeros else (a.dense, a.end)
        run_calls(begin, end)

    return kernel


def sparse_matmul(panels: int) -> Callable[[Matmul], None]:
    """The tile is so many of the widest panels, and the call's are a multiple of that."""
    lanes, panel_vectors = Site.target.lanes, Site.target.panel_vectors
    vectors, row_bytes = panels * panel_vectors, 4 * lanes * panel_vectors
    tile_bytes = panels * row_bytes

    def accumulate(a: Matmul, sums: Tile, source: int, weights: int, k: int) -> Tile:
        rows = load(steps(panels) * a.weights_panel_step + weights + k * row_bytes, "f32", panel_vectors)
        return fma(read(source + k * 4, "f32"), side_by_side(list(rows)), sums)

    @macro
    def expect(address: int, nbytes: int) -> None:
        prefetch(address + steps(nbytes // 64) * 64)

    @macro
    def expect_two_rows(a: Matmul, first: int) -> int:
        """The next block comes in from memory, a little at a time."""
        for at in range(0, 2 * row_bytes, 64):
            prefetch(steps(panels) * a.weights_panel_step + (first + at))
        return first + 2 * row_bytes

    @macro
    def finish(a: Matmul, sums: Tile, channels: int, place: int, count: int) -> None:
        sums = choose(a.residual > 0, lambda: sums + load(a.residual + place, "f32", vectors), sums)
        slopes = channels + a.channels_row_step
        store_activated(
            a, a.output + place, sums, lambda: load(slopes, "f32", vectors), count, float_pitch(a)
        )

    @macro
    def added(a: Matmul, sums: Tile, block: int, weights: int) -> Tile:
        source, mask = read(block + _NONZEROS.source), read(block + _NONZEROS.mask)

        def turn(state: tuple[Tile, int]) -> tuple[tuple[Tile, int], bool]:
            sums, mask = state
            rest = mask & mask - 1
            return (accumulate(a, sums, source, weights, trailing_zeros(mask)), rest), rest == 0

        return choose(mask != 0, lambda: looped((sums, mask), turn)[0], sums)

    # The CPU does not foresee the end of a pixel's nonzeros, so the way to the next pixel is kept short.
    def kernel(a: Matmul) -> None:
        for panel in range(0, a.panels, panels):
            weights, channels = a.weights + panel * a.weights_panel_step, a.channels + panel * row_bytes
            block, start, start_step = a.findings, channels, 0
            for run in range(a.runs):
                for at in range(0, a.run_bytes, _BLOCK_BYTES):
                    following = weights + (minimum(a.run_bytes - at, _BLOCK_BYTES) >> 2) * row_bytes
                    if run < a.runs - 1 or at + _BLOCK_BYTES < a.run_bytes:
                        ahead, kept, end = following, a.sums, block + a.pixels * _ENTRY_BYTES
                        while block != end:
                            if ahead < following + MASK_BITS * row_bytes:
                                ahead = expect_two_rows(a, ahead)
                            store(kept, added(a, load(start, "f32", vectors), block, weights))
                            block, start, kept = block + _ENTRY_BYTES, start + start_step, kept + tile_bytes
                        weights, start, start_step = following, a.sums, tile_bytes
            ahead = following = following + (panels - 1) * a.weights_panel_step
            offset = panel * panel_vectors * float_pitch(a)
            count = a.last_lanes if panel + panels == a.panels else lanes
            for pixel in range(a.pixels):
                if ahead < following + MASK_BITS * row_bytes:
                    ahead = expect_two_rows(a, ahead)
                place = offset_of(a.output_offsets, a.output_step, pixel) + offset
                if a.is_far:
                    expect(a.output + place, tile_bytes)
                    expect(select(a.residual > 0, a.residual, a.output) + place, tile_bytes)
                finish(a, added(a, load(start, "f32", vectors), block, weights), channels, place, count)
                block, start = block + _ENTRY_BYTES, start + start_step

    return kernel
