"""Depthwise convolution that slides along the rows of an image, one vector of channels at a time.

Each column of the source is loaded once for two rows of the output, and adds to every pixel that it
reaches. A pixel's terms come in one order, whichever rows it is done with.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from lite.compiler.values import KIND_BYTES, ceil_div
from lite.delegates.numba.calls.images import Sliding
from lite.delegates.numba.native.activations import hard_swish
from lite.delegates.numba.native.arithmetic import clamp, fma, is_index, minimum, narrow, quantize, select
from lite.delegates.numba.native.macro import macro, opaque
from lite.delegates.numba.native.memory import load, load_anew, steps, store
from lite.delegates.numba.native.tile import (
    Site,
    Tile,
    as_int,
    as_tile,
    choose,
    looped,
    side_by_side,
    stacked,
    when,
)

_Progress: TypeAlias = tuple[Tile, int, int]
"""The sums, the offset of the next column of the source, and the address of the next pixel of the output."""


def sliding(kind: str, ending: str, side: int, stride: int) -> Callable[[Sliding], None]:
    """`kind` is the output's. The padding on each side is less than half of the window.

    A tile of sums has a row for each row of the output, and a column for each pixel that has been begun.
    A turn adds `stride` columns of the source and ends the oldest pixel.
    """
    lanes, size, registers = Site.target.lanes, KIND_BYTES[kind], Site.target.registers
    step, block_bytes, begun = 4 * lanes, (2 + side * side) * 4 * lanes, (side - 1) // stride
    rows_at_once = 2 if 2 * (begun + 1) + 4 <= registers else 1

    @macro
    def source_rows(a: Sliding, row: int, count: int) -> Tile:
        """For each: its address, and the step from one channel to the next."""
        y = steps((count - 1) * stride + side) + (a.top + row * stride)
        is_inside = (y >= 0) & (y < a.height)
        places = select(y < a.wrapping_row, y, y - a.ring_rows)
        first = select(is_inside, a.source + places * a.source_row_step, a.zeros)
        return side_by_side([first, select(is_inside, a.channel_step, 0)])

    @macro
    def at_channel(rows: Tile, channel: int) -> Tile:
        return rows.column(0) + rows.column(1) * channel

    def is_held(tap_x: int) -> bool:
        """Left to choose the taps that stay in registers, LLVM spills more than it must."""
        return side == 3 and (tap_x != 1 or registers > 16)

    def added(block: int, taps: Tile, sums: Tile, addresses: Tile, column: int) -> Tile:
        """One column of the source, which is that `column` of the oldest pixel's window."""
        totals, values = [list(map(row.column, range(row.columns))) for row in sums], load(addresses)
        for tap_y in range(side):
            for pixel, tap_x in enumerate(range(column, -1, -stride)[: sums.columns]):
                number = tap_y * side + tap_x
                tap = taps[number] if is_held(tap_x) else load_anew(block + (2 + number) * step)
                for row, pixels in enumerate(totals):
                    pixels[pixel] = fma(values[tap_y + row * stride], tap, pixels[pixel])
        return stacked(list(map(side_by_side, totals)))

    def finish(a: Sliding, block: int, sums: Tile, addresses: Tile) -> None:
        if kind != "f32":
            results = narrow(quantize(sums, load(block + step), a.zero_point, a.low, a.high), kind)
        elif ending == "clamp":
            results = clamp(sums, a.low, a.high)
        else:
            results = hard_swish(sums) if ending == "hard_swish" else sums
        store(addresses, results)

    @macro
    def slide(a: Sliding, count: int, block: int, rows: Tile, output: int) -> None:
        taps, biases = load((steps(side * side) + 2) * step + block), stacked([load(block)] * count)
        sources, outputs = opaque(rows), steps(count) * a.output_row_step
        whole = clamp((a.width - a.left - side + stride) >> stride - 1, 0, a.output_width)
        """The pixels whose windows end inside the image."""

        def at_edge(sums: Tile, pixel: int, columns: range) -> Tile:
            for column in columns:
                x = a.left + pixel * stride + column
                add = partial(added, block, taps, sums, sources + x * a.source_step, column)
                sums = choose(is_index(x, a.width), add, sums)
            return sums

        def turn(state: _Progress) -> tuple[_Progress, bool]:
            sums, at, place = state
            sums = side_by_side([sums, biases])
            for column in range(side - stride, side):
                sums = added(block, taps, sums, sources + at, column)
                at = as_int(opaque(as_tile(at + a.source_step)))
            finish(a, block, sums.column(0), outputs + place)
            younger, place = side_by_side([sums.column(n + 1) for n in range(begun)]), place + a.output_step
            return (younger, at, place), place == output + whole * a.output_step

        first = at_edge(side_by_side([biases] * begun), 0, range(side - stride))
        start = (first, (a.left + side - stride) * a.source_step, output)
        last = choose(whole > 0, lambda: looped(start, turn)[0], first)
        for pixel in range(ceil_div(side // 2, stride)):
            with when(whole + pixel < a.output_width):
                sums = at_edge(last.column(pixel), whole, range(side - stride, side - 1))
                finish(a, block, sums, outputs + (output + (whole + pixel) * a.output_step))

    def kernel(a: Sliding) -> None:
        def all_channels(count: int, row: int) -> None:
            block, first, rows = a.weights, 0, source_rows(a, row, count)
            while first < a.channels:
                channel = minimum(first, a.channels - lanes)
                slide(
                    a,
                    count,
                    block,
                    at_channel(rows, channel),
                    a.output + row * a.output_row_step + channel * size,
                )
                block, first = block + block_bytes, first + lanes

        for row in range(0, a.output_rows - rows_at_once + 1, rows_at_once):
            all_channels(rows_at_once, row)
        if rows_at_once > 1 and a.output_rows & 1:
            all_channels(1, a.output_rows - 1)

    return kernel
