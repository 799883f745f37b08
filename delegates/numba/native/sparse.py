"""Float products that skip the zeros of their source, of which a ReLU leaves half or more.

A tile is one pixel by several panels, so each multiply-add loads its weights. That is as quick as the dense
tile only from the nearest cache: a block of `MASK_BITS` rows of the panels serves all pixels before the next.
The terms are added in the dense kernel's order, so both give the same sums.
"""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.delegates.numba.calls.products import MASK_BITS, Matmul, Survey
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
    reinterpreted,
    side_by_side,
)

_BLOCK_BYTES = 4 * MASK_BITS


@macro
def _nonzeros(address: int) -> int:
    return as_int(reinterpreted(load_as(address, ir.VectorType(I32, MASK_BITS)) != 0, I64))


def survey() -> Callable[[Survey], None]:
    def kernel(a: Survey) -> None:
        total = 0
        for pixel in range(a.pixels):
            source, slot = a.source + offset_of(a.pixel_offsets, a.source_step, pixel), a.masks + 8 * pixel
            for run in range(a.runs):
                start = source + read(a.run_offsets + 8 * run)
                for at in range(0, a.run_bytes, _BLOCK_BYTES):
                    left = (a.run_bytes - at) >> 2
                    mask = _nonzeros(start + at) & ((1 << left) - 1 if left < MASK_BITS else -1)
                    write(slot, mask)
                    total, slot = total + count_ones(mask), slot + 8 * a.pixels
        begin, end = (a.sparse, a.dense) if total <= a.most_nonzeros else (a.dense, a.end)
        run_calls(begin, end)

    return kernel


def sparse_matmul(panels: int) -> Callable[[Matmul], None]:
    """The tile is so many of the widest panels, and the call's are a multiple of that."""
    lanes, panel_vectors = Site.target.lanes, Site.target.panel_vectors
    vectors, row_bytes = panels * panel_vectors, 4 * lanes * panel_vectors
    tile_bytes = panels * row_bytes

    @macro
    def accumulate(a: Matmul, sums: Tile, source: int, weights: int, k: int) -> Tile:
        rows = load(steps(panels) * a.weights_panel_step + weights + k * row_bytes, "f32", panel_vectors)
        return fma(read(source + k * 4, "f32"), side_by_side(list(rows)), sums)

    @macro
    def expect(address: int, nbytes: int) -> None:
        prefetch(address + steps(nbytes // 64) * 64)

    @macro
    def expect_two_rows(a: Matmul, first: int) -> None:
        for at in range(0, 2 * row_bytes, 64):
            prefetch(steps(panels) * a.weights_panel_step + (first + at))

    @macro
    def finish(a: Matmul, sums: Tile, channels: int, place: int, count: int) -> None:
        sums = choose(a.residual > 0, lambda: sums + load(a.residual + place, "f32", vectors), sums)
        slopes = channels + a.channels_row_step
        store_activated(
            a, a.output + place, sums, lambda: load(slopes, "f32", vectors), count, float_pitch(a)
        )

    def kernel(a: Matmul) -> None:
        for panel in range(0, a.panels, panels):
            weights, channels = a.weights + panel * a.weights_panel_step, a.channels + panel * row_bytes
            masks, count = a.findings, a.last_lanes if panel + panels == a.panels else lanes
            for run in range(a.runs):
                offset = read(a.run_offsets + 8 * run)
                for at in range(0, a.run_bytes, _BLOCK_BYTES):
                    rows = minimum(a.run_bytes - at, _BLOCK_BYTES) >> 2
                    is_first, is_last = (
                        masks == a.findings,
                        run == a.runs - 1 and at + _BLOCK_BYTES >= a.run_bytes,
                    )
                    ahead = (
                        weights + rows * row_bytes + select(is_last, (panels - 1) * a.weights_panel_step, 0)
                    )
                    for pixel in range(a.pixels):
                        source, kept = (
                            a.source + offset_of(a.pixel_offsets, a.source_step, pixel) + offset + at,
                            a.sums + pixel * tile_bytes,
                        )
                        place = offset_of(
                            a.output_offsets, a.output_step, pixel
                        ) + panel * panel_vectors * float_pitch(a)
                        if pixel < MASK_BITS // 2:  # the next block comes in from memory, a little at a time
                            expect_two_rows(a, ahead + 2 * pixel * row_bytes)
                        if is_last and a.is_far:
                            expect(a.output + place, tile_bytes)
                            expect(select(a.residual > 0, a.residual, a.output) + place, tile_bytes)
                        sums, mask = (
                            load(channels if is_first else kept, "f32", vectors),
                            read(masks + 8 * pixel),
                        )
                        while mask != 0:
                            sums = accumulate(a, sums, source, weights, trailing_zeros(mask))
                            mask &= mask - 1
                        if is_last:
                            finish(a, sums, channels, place, count)
                        else:
                            store(kept, sums)
                    weights, masks = weights + rows * row_bytes, masks + 8 * a.pixels

    return kernel
