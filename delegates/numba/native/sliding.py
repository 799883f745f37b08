"""3x3 depthwise convolution that slides along the rows of an image, one vector of channels at a time.

The taps stay in registers. Each column of the source is loaded once for two rows of the output, and
adds to every pixel that it reaches. A pixel's terms come in one order, whichever rows it is done with.
"""

from __future__ import annotations

from collections.abc import Callable

from lite.compiler.expressions import Activation
from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.images import SLIDING_SIDE, Sliding
from lite.delegates.numba.native.activations import hard_swish
from lite.delegates.numba.native.arithmetic import clamp, fma, narrow, quantize, select
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_anew, steps, store
from lite.delegates.numba.native.tile import Site, Tile, choose, side_by_side, stacked

_ROWS_AT_ONCE = 2


def sliding(kind: str, activation: str, stride: int) -> Callable[[Sliding], None]:
    """`kind` is the output's. There is at most one column of padding on each side.

    A tile of sums has a row for each row of the output, and a column for each pixel that has been begun.
    """
    lanes, size, side = Site.target.lanes, KIND_BYTES[kind], SLIDING_SIDE
    step, block_bytes = 4 * lanes, (2 + side * side) * 4 * lanes

    @macro
    def source_rows(a: Sliding, row: int, count: int) -> Tile:
        """For each: the address of the first window's first column, and the step to the next plane."""
        y = steps((count - 1) * stride + side) + (a.top + row * stride)
        is_inside = (y >= 0) & (y < a.height)
        first = select(is_inside, a.source + y * a.source_row_step, a.zeros) + a.left * a.source_step
        return side_by_side([first, select(is_inside, a.plane_step, 0)])

    @macro
    def windows_in(rows: Tile) -> Tile:
        return rows.column(0)

    @macro
    def next_plane(rows: Tile) -> Tile:
        return side_by_side([rows.column(0) + rows.column(1), rows.column(1)])

    @macro
    def taps_of(block: int) -> Tile:
        return load((steps(side * side) + 2) * step + block)

    def tap(block: int, taps: Tile, y: int, x: int) -> Tile:
        """Sixteen registers do not hold them all. Left to choose, LLVM spills more than it must."""
        is_held = x != 1 or Site.target.registers > 16
        return taps[y * side + x] if is_held else load_anew(block + (2 + y * side + x) * step)

    def added(block: int, taps: Tile, sums: Tile, addresses: Tile, columns: range) -> Tile:
        """One column of the source, which is each of `columns` of the window to one pixel, oldest first."""
        totals = [[*map(row.column, range(row.columns)), load(block)][: len(columns)] for row in sums]
        for y, values in enumerate(map(load, addresses)):
            for row, pixels in enumerate(totals):
                if 0 <= (tap_y := y - row * stride) < side:
                    for pixel, tap_x in enumerate(columns):
                        pixels[pixel] = fma(values, tap(block, taps, tap_y, tap_x), pixels[pixel])
        return stacked([side_by_side(pixels) for pixels in totals])

    def with_middle(a: Sliding, block: int, taps: Tile, sums: Tile, window: Tile) -> Tile:
        """With a stride of two, only one pixel reads that column."""
        return sums if stride == 1 else added(block, taps, sums, window + a.source_step, range(1, 2))

    def finish(a: Sliding, block: int, sums: Tile, output: int) -> None:
        if kind != "f32":
            results = narrow(quantize(sums, load(block + step), a.zero_point, a.low, a.high), kind)
        elif Activation[activation] == Activation.HARD_SWISH:
            results = hard_swish(clamp(sums, a.low, a.high))
        else:
            results = clamp(sums, a.low, a.high)
        store(steps(sums.rows) * a.output_row_step + output, results)

    @macro
    def started(a: Sliding, block: int, taps: Tile, window: Tile) -> Tile:
        biases = stacked([load(block)] * ((window.rows - side) // stride + 1))
        sums = choose(a.left >= 0, lambda: added(block, taps, biases, window, range(1)), biases)
        return sums if stride > 1 else added(block, taps, sums, window + a.source_step, range(1, -1, -1))

    @macro
    def after_pixel(a: Sliding, block: int, taps: Tile, sums: Tile, window: Tile, output: int) -> Tile:
        sums = with_middle(a, block, taps, sums, window)
        sums = added(block, taps, sums, window + 2 * a.source_step, range(2, -1, -stride))
        finish(a, block, sums.column(0), output)
        return side_by_side([sums.column(pixel) for pixel in range(1, sums.columns)])

    @macro
    def last_pixel(a: Sliding, block: int, taps: Tile, sums: Tile, window: Tile, output: int) -> None:
        is_inside = a.left + (a.output_width - 1) * stride + side <= a.width
        own = with_middle(a, block, taps, sums, window).column(0)
        sums = choose(
            is_inside, lambda: added(block, taps, own, window + 2 * a.source_step, range(2, 3)), own
        )
        finish(a, block, sums, output)

    def kernel(a: Sliding) -> None:
        def slide(count: int, row: int) -> None:
            block, channel, rows = a.weights, 0, source_rows(a, row, count)
            while channel < a.channels:
                taps, window = taps_of(block), windows_in(rows)
                output = a.output + row * a.output_row_step + channel * size
                sums, at, end = (
                    started(a, block, taps, window),
                    0,
                    (a.output_width - 1) * stride * a.source_step,
                )
                while at != end:
                    sums = after_pixel(a, block, taps, sums, window + at, output)
                    at, output = at + stride * a.source_step, output + a.output_step
                last_pixel(a, block, taps, sums, window + end, output)
                block, channel, rows = block + block_bytes, channel + lanes, next_plane(rows)

        for row in range(0, a.output_rows - 1, _ROWS_AT_ONCE):
            slide(_ROWS_AT_ONCE, row)
        if a.output_rows & 1:
            slide(1, a.output_rows - 1)

    return kernel
