"""The input and output transforms of Winograd's convolution. The products between are a `matmul`.

For bytes, all is exact. Sums may wrap round on the way, since the result is right modulo 2**32 and fits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.winograd import WINOGRAD_FORMS, Transform, WinogradForm, WinogradTile
from lite.delegates.numba.native.arithmetic import clamp, fma, minimum, quantize, select
from lite.delegates.numba.native.bytes import store_bytes
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_as, positions, read, stack, steps, store
from lite.delegates.numba.native.product_ends import dequantized
from lite.delegates.numba.native.tile import F32, I8, I16, Site, Tile, cast, is_float, stacked


def _plus(x: Tile, factor: float, addend: Tile) -> Tile:
    return fma(x, factor, addend) if is_float(x.type) else x * factor + addend


def _input_line(d: Sequence[Tile], form: WinogradForm) -> list[Tile]:
    if len(d) == 1:
        return list(d)
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    a, b = form.points

    def end(first: Tile, middle: Tile, last: Tile) -> Tile:
        return _plus(first, (a * b) ** 2, _plus(middle, -(a**2 + b**2), last))

    def pair(point: float, other: float) -> list[Tile]:
        even, odd = _plus(d[2], -(other**2), d[4]), _plus(d[1], -(other**2), d[3])
        return [_plus(odd, point, even), _plus(odd, -point, even)]

    return [end(d[0], d[2], d[4]), *pair(a, b), *pair(b, a), end(d[1], d[3], d[5])]


def _output_line(m: Sequence[Tile], form: WinogradForm, taps: int) -> list[Tile]:
    if len(m) == 1:
        return list(m)
    if len(m) == 4:
        return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]
    a, b = form.points
    sum_a, difference_a, sum_b, difference_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    if taps == 5:
        return [m[0] + sum_a + sum_b, _plus(difference_a, a, _plus(difference_b, b, m[5]))]
    return [
        m[0] + sum_a + sum_b,
        _plus(difference_a, a, difference_b * b),
        _plus(sum_a, a**2, sum_b * b**2),
        _plus(difference_a, a**3, _plus(difference_b, b**3, m[5] * form.last_gain)),
    ]


def _divided(multiples: Tile, divisor: int) -> Tile:
    """Modulo 2**32, an odd factor has an inverse."""
    twos = (divisor & -divisor).bit_length() - 1
    return multiples * pow(divisor >> twos, -1, 2**32) >> twos


def transform(direction: str, kind: str, height: int, width: int, taps: int) -> Callable[[Transform], None]:
    """`direction` is "input", "output" or "dequantized", and `kind` that of the source image.

    Bytes, less 128, become 16-bit values; and their 32-bit products become bytes again, or floats.
    There is at least a vector of channels. The last vector may overlap the one before.
    """
    down, across = WinogradTile(height, width, taps).points
    is_input, form = direction == "input", WINOGRAD_FORMS[kind, max(down, across)]
    size, point_size = (
        4 if direction == "dequantized" else KIND_BYTES[kind],
        2 if is_input and kind == "u8" else 4,
    )
    lanes = 4 * Site.target.lanes // point_size
    pixels_down, pixels_across = (down, across) if is_input else (height, width)

    def line(values: Sequence[Tile]) -> list[Tile]:
        return _input_line(values, form) if is_input else _output_line(values, form, taps)

    @macro
    def note_pixels(a: Transform, table: int, y: int, x: int) -> None:
        """The addresses of a tile's pixels, eight to a row; those outside the image are the spare one."""
        columns, rows = positions(pixels_across) * a.dilation_x, steps(pixels_down) * a.dilation_y + y
        pixel_bytes = a.channels * size
        inside = a.image + (rows * a.width + x) * pixel_bytes + columns * pixel_bytes
        widths = select((rows >= 0) & (rows < a.height), a.width, 0)
        store(
            table + steps(pixels_down) * 64, select((columns >= -x) & (columns < widths - x), inside, a.spare)
        )

    def loaded(addresses: Tile) -> Tile:
        if kind == "f32" or not is_input:
            return load(addresses, "f32" if kind == "f32" else "i32")
        return cast("zext", load_as(addresses, ir.VectorType(I8, lanes)), I16) - 128

    def finish(a: Transform, addresses: Tile, sums: Tile, channel: int) -> None:
        bias = a.bias + 4 * channel
        if kind == "f32":
            store(addresses, clamp(sums + load(bias), a.low, a.high))
            return
        totals = _divided(sums, form.gain**2) + load(bias, "i32")
        table = (steps(3) + 1) * (4 * a.channels) + bias
        if direction == "dequantized":
            store(addresses, clamp(dequantized(totals, a.header, *table), a.low, a.high))
            return
        store_bytes(
            addresses,
            quantize(cast("sitofp", totals, F32), load(table[0]), a.zero_point, a.low, a.high),
            None,
        )

    @macro
    def both_ways(a: Transform, table: int, points: int, channel: int) -> None:
        def pixels(y: int) -> Tile:
            return read(table + 64 * y + steps(pixels_across) * 8) + channel * size

        def transformed(y: int) -> Tile:
            return points + ((steps(across) + y * across) * a.channels + channel) * point_size

        rows = [line(list(loaded(pixels(y) if is_input else transformed(y)))) for y in range(down)]
        columns = list(map(line, zip(*rows, strict=True)))
        for y, row in enumerate(map(stacked, zip(*columns, strict=True))):
            if is_input:
                store(transformed(y), row)
            else:
                finish(a, pixels(y), row, channel)

    def kernel(a: Transform) -> None:
        table, points = stack(512), a.tiles
        y, phase_y = a.top, 0
        for _ in range(a.block_rows * a.dilation_y):
            x, phase_x = a.left, 0
            for _ in range(a.block_columns * a.dilation_x):
                note_pixels(a, table, y + phase_y, x + phase_x)
                for channel in range(0, a.channels, lanes):
                    both_ways(a, table, points, minimum(channel, a.channels - lanes))
                points += down * across * a.channels * point_size
                x, phase_x = (x, phase_x + 1) if phase_x + 1 < a.dilation_x else (x + width * a.dilation_x, 0)
            y, phase_y = (y, phase_y + 1) if phase_y + 1 < a.dilation_y else (y + height * a.dilation_y, 0)

    return kernel
