"""Depthwise convolution and pooling.

A tile is some neighbouring pixels of one row, a vector or two of channels deep. The addresses of its taps
go into a small table first, where those outside the image point at a pixel of padding; so the loop
over the channels has no edge cases. Tiles that are clear of the edges share one table, and add a shift.
"""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.images import DOT_DEPTH, WINDOW_TABLE_BYTES, Window
from lite.delegates.numba.native.activations import store_activated
from lite.delegates.numba.native.arithmetic import (
    IDENTITIES,
    add_products,
    clamp,
    combine,
    dot,
    doubled,
    fma,
    minimum,
    narrow,
    quantize,
    rounded,
    rows_from,
    select,
)
from lite.delegates.numba.native.bytes import load_interleaved, store_bytes
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_floats, positions, read, splat, steps, store
from lite.delegates.numba.native.tile import (
    F32,
    I8,
    I32,
    Addresses,
    Site,
    Tile,
    cast,
    lanewise,
    reinterpreted,
    side_by_side,
    single,
    stacked,
)


def _as_bytes(tile: Tile) -> Tile:
    return reinterpreted(tile, ir.VectorType(I8, 4 * Site.target.lanes))


def window(operation: str, kind: str, pixels: int, taps: int, stride: int) -> Callable[[Window], None]:
    """`operation` is "sum", "max", "convolve" in floats, or "dot", which convolves bytes, `DOT_DEPTH`
    rows of the table at a time. A row of the table serves `taps` neighbouring taps, for which pixels that
    are `stride` apart share their loads. The last such group of a window's row may overlap the one before.

    The kind "i16" convolves in 32-bit integers. The rest of a larger bias follows the scales, as floats.
    The kind "f64" is float32 that is summed in doubles. Its convolution has a bias in two parts, and no
    activation. The kind "words" is for a maximum of bytes: four channels count as one.
    """
    is_packed, kind = kind == "words", kind.replace("words", "i32")
    is_exact, kind = kind == "f64", kind.replace("f64", "f32")
    lanes, size = Site.target.lanes, KIND_BYTES[kind]
    span, vector_bytes = (pixels - 1) * stride + taps, 4 * lanes
    has_weights, depth = operation in ("convolve", "dot"), DOT_DEPTH if operation == "dot" else 1
    weights_kind = "i32" if operation == "dot" or kind == "i16" else "f32"
    header_bytes = (3 if kind == "i16" else 2) * vector_bytes
    widest = 2 if Site.target.registers == 32 else 1

    def per_channel(a: Window, address: Addresses, vectors: int, kind: str = "f32") -> Tile:
        return side_by_side([load(address + vector * a.weights_step, kind) for vector in range(vectors)])

    @macro
    def note_taps(a: Window, slot: int, y: int, x: int) -> None:
        columns, pixel_bytes = positions(span) * (1 if taps > 1 else a.stride_x), a.channels * size
        inside = a.source + (y * a.width + x) * pixel_bytes + columns * pixel_bytes
        width = select((y >= 0) & (y < a.height), a.width, 0)
        store(slot, select((columns >= -x) & (columns < width - x), inside, a.padding))

    @macro
    def initial(a: Window, block: int, vectors: int) -> Tile:
        if is_packed:
            return _as_bytes(splat(0.0, pixels, vectors))
        start = per_channel(a, block, vectors, weights_kind) if has_weights else IDENTITIES[operation]
        if operation == "sum":  # of each cell less the zero point, which the padding holds
            start = cast("sitofp", a.window_height * a.window_width, F32) * -a.zero_point
        if is_exact:
            start = doubled(start) + (
                doubled(per_channel(a, block + vector_bytes, vectors)) if has_weights else 0
            )
        return splat(start, pixels, vectors)

    def values_at(addresses: Tile, vectors: int) -> Tile:
        if is_packed:
            return _as_bytes(load(addresses, kind, vectors))
        if operation == "dot":
            return load_interleaved(addresses, vectors)
        return load(addresses, kind, vectors) if kind == "i16" else load_floats(addresses, kind, vectors)

    def with_tap(total: Tile, values: Tile, factor: Tile | None) -> Tile:
        if is_packed:
            return lanewise("llvm.umax", total, values)
        if factor is None:
            return total + doubled(values) if is_exact else combine(operation, total, values)
        if kind == "i16":
            return add_products(total, values, factor)
        if operation == "dot":
            return dot(total, values, factor, "u8")
        return fma(doubled(values), doubled(factor), total) if is_exact else fma(values, factor, total)

    @macro
    def accumulate(a: Window, tile: Tile, slot: int, offset: int, weights: int) -> Tile:
        sums, vectors, rows = list(tile), tile.columns, weights + steps(taps) * vector_bytes
        factors = per_channel(a, rows, vectors, weights_kind) if has_weights else [None]
        for column in range(span):
            addresses = read(slot + 8 * column + steps(depth) * WINDOW_TABLE_BYTES) + offset
            values = values_at(addresses, vectors)
            for pixel in range(pixels):
                if 0 <= (tap := column - pixel * stride) < taps:
                    sums[pixel] = with_tap(sums[pixel], values, factors[tap])
        return stacked(sums)

    @macro
    def finish(a: Window, tile: Tile, block: int, places: Tile, channel: int) -> None:
        # Backwards: pixels past the end of the row share the place of the last, which must win.
        places, tile, vectors = places[::-1], tile[::-1], tile.columns
        addresses = a.output + channel * size + places * (a.channels * size)
        count = minimum(a.channels - channel - (vectors - 1) * lanes, lanes)

        def factors() -> Tile:
            if has_weights:
                return per_channel(a, block + vector_bytes, vectors)
            return read(a.weights + places * 4, "f32") if operation == "sum" else single(F32(1.0))

        if is_packed:
            low, high = (cast("fptoui", clamp(bound, 0.0, 255.0), I8) for bound in (a.low, a.high))
            bounded = lanewise("llvm.umin", lanewise("llvm.umax", tile, low), high)
            store(addresses, reinterpreted(bounded, ir.VectorType(I32, lanes)), count)
        elif kind == "u8":
            sums = cast("sitofp", tile, F32) if operation == "dot" else tile
            store_bytes(addresses, quantize(sums, factors(), a.zero_point, a.low, a.high), count)
        elif kind == "i16":
            sums = cast("sitofp", tile, F32) + per_channel(a, block + 2 * vector_bytes, vectors)
            store(addresses, narrow(quantize(sums, factors(), a.zero_point, a.low, a.high), kind), count)
        elif not has_weights:
            store(addresses, clamp(rounded(tile) * factors(), a.low, a.high), count)
        elif is_exact:
            store(addresses, rounded(tile), count)
        else:
            store_activated(a, addresses, tile, factors, count)

    def kernel(a: Window) -> None:
        def note_window(slot: int, end: int, groups: int, top: int, left: int) -> None:
            for tap_y in range(a.window_height):
                for group in range(groups):
                    tap_x = minimum(group * taps, a.window_width - taps)
                    note_taps(a, slot, top + tap_y * a.dilation_y, left + tap_x * a.dilation_x)
                    slot += WINDOW_TABLE_BYTES
            while depth > 1 and slot < end:  # their weights are zero
                note_taps(a, slot, top, left)
                slot += WINDOW_TABLE_BYTES

        def tile(
            vectors: int, channel: int, block: int, places: Tile, table: int, end: int, shift: int
        ) -> None:
            sums, weights, slot = initial(a, block, vectors), block + header_bytes, table
            while True:
                sums = accumulate(a, sums, slot, shift + channel * size, weights)
                weights, slot = weights + taps * vector_bytes, slot + depth * WINDOW_TABLE_BYTES
                if slot == end:
                    break
            finish(a, sums, block, places, channel)

        groups = (a.window_width + taps - 1) // taps
        table_bytes = (a.window_height * groups + depth - 1) // depth * depth * WINDOW_TABLE_BYTES
        lowest = a.height - 1 - (a.window_height - 1) * a.dilation_y
        rightmost = a.width - 1 - (a.window_width - 1) * a.dilation_x - (pixels - 1) * a.stride_x
        noted = -1
        for row in range(a.output_rows):
            for first in range(0, a.output_width, pixels):
                top, left = a.top + row * a.stride_y, a.left + first * a.stride_x
                is_inner = (top >= 0) & (top <= lowest) & (left >= 0) & (left <= rightmost)
                table = a.table + select(is_inner, table_bytes, 0)
                end, corner = table + table_bytes, top * a.width + left
                if not is_inner or noted < 0:
                    note_window(table, end, groups, top, left)
                    noted = select(is_inner, corner, noted)
                shift = select(is_inner, (corner - noted) * a.channels * size, 0)
                places = rows_from(first, pixels, a.output_width) + row * a.output_width
                channel, block = 0, a.weights
                while channel + (widest - 1) * lanes < a.channels:
                    tile(widest, channel, block, places, table, end, shift)
                    channel, block = channel + widest * lanes, block + widest * a.weights_step
                if widest > 1 and channel < a.channels:
                    tile(1, channel, block, places, table, end, shift)

    return kernel
