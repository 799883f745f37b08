"""How the tile of a product ends: where its pixels go, and what becomes of its sums on the way."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.products import Matmul
from lite.delegates.numba.native import long_sums
from lite.delegates.numba.native.activations import store_activated
from lite.delegates.numba.native.arithmetic import (
    ROUNDER,
    fma,
    narrow,
    quantize,
    select,
)
from lite.delegates.numba.native.bytes import store_bytes
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import (
    load,
    load_floats,
    prefetch,
    read,
    store,
    store_rows,
)
from lite.delegates.numba.native.tile import (
    F32,
    Addresses,
    Site,
    Tile,
    as_int,
    as_tile,
    cast,
    choose,
    when,
)


@macro
def offset_of(table: int, step: int, pixel: int) -> int:
    """From the table, or if that is 0 by the step."""
    return choose(table > 0, lambda: read(table + pixel * 8), pixel * step)


@macro
def pixel_distances(table: int, step: int, first: int, further: Tile) -> Tile:
    """From one pixel to those so many further. Without a table they are the same for all tiles."""
    return choose(
        table > 0, lambda: read(table + first * 8 + further * 8) - read(table + first * 8), further * step
    )


@macro
def float_pitch(a: Matmul) -> int:
    """From one vector of a pixel's float output to the next."""
    return select(a.output_offsets > 0, a.plane_step, 4 * Site.target.lanes)


class Ending(NamedTuple):
    """Macros. A tile's pixels are `further` from the `first`, and its channels at `offset` in each."""

    panel_step: Callable[[Matmul], int]
    expect: Callable[[Matmul, int, Tile, int], None]
    finish: Callable[[Matmul, Tile, int, Addresses, int, Tile, Addresses, int | None], None]


def ending(output_kind: str, vectors: int, is_dynamic_range: bool, *, fills_vectors: bool = False) -> Ending:
    may_be_planar = output_kind in ("f32", "steps")
    panel_bytes = vectors * Site.target.lanes * (4 if may_be_planar else KIND_BYTES[output_kind])

    @macro
    def panel_step(a: Matmul) -> int:
        return vectors * float_pitch(a) if may_be_planar else as_int(as_tile(panel_bytes))

    @macro
    def output_places(a: Matmul, first: int, further: Tile, offset: Addresses) -> Tile:
        table = a.output_offsets if may_be_planar else as_int(as_tile(0))
        start = offset + offset_of(table, a.output_step, first)
        return start + pixel_distances(table, a.output_step, first, further)

    @macro
    def expect(a: Matmul, first: int, further: Tile, offset: int) -> None:
        """Hardware does not foresee the strided lines of a tile's output; the sum hides their way."""
        with when(a.is_far > 0):
            for at in range(0, panel_bytes, 64):
                places = offset + first * a.output_step + further * a.output_step + at
                prefetch(a.output + places)
                prefetch(select(a.residual > 0, a.residual, a.output) + places)

    @macro
    def finish(
        a: Matmul,
        sums: Tile,
        highs: int,
        channels: Addresses,
        first: int,
        further: Tile,
        offset: Addresses,
        count: int | None,
    ) -> None:
        count = None if fills_vectors else count
        places = output_places(a, first, further, offset)
        second, third = channels + a.channels_row_step, channels + 2 * a.channels_row_step
        if output_kind == "u8":
            store_bytes(
                a.output + places, _requantized(a, cast("sitofp", sums, F32), second, places, "u8"), count
            )
            return
        if output_kind == "steps":
            own = quantize(
                cast("sitofp", sums, F32), load(second, "f32", vectors), a.zero_point, a.low, a.high
            )
            store_rows(a.output + places, own - (a.zero_point + ROUNDER), None, pitch=a.plane_step)
            return
        if output_kind == "i16":
            floats = long_sums.as_floats(a, sums, highs, channels, third)
            store(a.output + places, narrow(_requantized(a, floats, second, places, "i16"), "i16"), count)
            return
        if output_kind == "i32":
            store(a.output + places, sums, count)
            return
        if is_dynamic_range:
            sums = dequantized(
                sums, a.row_scales + (further + first) * a.row_scales_step, channels, second, third
            )
        sums = choose(a.residual > 0, lambda: sums + load(a.residual + places, "f32", vectors), sums)
        store_activated(
            a, a.output + places, sums, lambda: load(second, "f32", vectors), count, float_pitch(a)
        )

    return Ending(panel_step, expect, finish)


def _requantized(a: Matmul, sums: Tile, scales: Addresses, places: Addresses, kind: str) -> Tile:
    own = quantize(sums, load(scales, "f32", sums.columns), a.zero_point, a.low, a.high)

    def with_residual() -> Tile:
        # The very steps of a separate ADD, so that fusing changes no result.
        other = (
            load_floats(a.residual + places, kind, sums.columns) - a.residual_zero_point
        ) * a.residual_scale
        total = (own - (a.zero_point + ROUNDER)) * a.own_scale + other
        return quantize(total, 1.0, a.sum_zero_point, a.sum_low, a.sum_high)

    return choose(a.residual > 0, with_residual, own)


def dequantized(
    sums: Tile, row_scales: Addresses, bias: Addresses, scales: Addresses, weight_sums: Addresses
) -> Tile:
    vectors = sums.columns
    centred = fma(-read(row_scales + 4, "f32"), load(weight_sums, "f32", vectors), cast("sitofp", sums, F32))
    return fma(centred * read(row_scales, "f32"), load(scales, "f32", vectors), load(bias, "f32", vectors))
