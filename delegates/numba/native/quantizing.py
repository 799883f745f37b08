"""Quantizing floats to 8 bits during a run: rows over their own ranges, and images over one that is given."""

from __future__ import annotations

from collections.abc import Callable

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.quantizing import QUANTIZED_ROW_HEADER, Extremes, QuantizeImage, QuantizeRows
from lite.delegates.numba.native.activations import floor
from lite.delegates.numba.native.arithmetic import (
    across_lanes,
    across_rows,
    combine,
    maximum,
    minimum,
    narrow,
    quantize,
    rows_from,
    select,
    within,
)
from lite.delegates.numba.native.bytes import store_bytes
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, read, splat, steps, store, write
from lite.delegates.numba.native.tile import Site, Tile, side_by_side, stacked

_VECTORS_AT_ONCE = 4
"""Of one row, so that no comparison waits for the last."""


@macro
def _widened(bounds: Tile, values: Tile) -> Tile:
    """`bounds` has a column of lows and one of highs. A NaN stays among the highs."""
    return side_by_side([minimum(bounds.column(0), values), combine("max", bounds.column(1), values)])


def quantize_rows(symmetry: str, kind: str, height: int) -> Callable[[QuantizeRows], None]:
    """Each row to 8 bits over its own range, stored as `kind`."""
    lanes, size, lowest = Site.target.lanes, KIND_BYTES[kind], -128.0 if kind == "i8" else 0.0

    @macro
    def write_header(outputs: Tile, bounds: Tile) -> Tile:
        low, high = across_lanes("min", bounds.column(0)), across_lanes("max", bounds.column(1))
        scale = maximum(high, -low) / 127.0 if symmetry == "symmetric" else (high - low) / 255.0
        scale = select(scale == 0.0, 1.0, scale)
        zero_point = lowest + (scale * 0.0 + 128.0 if symmetry == "symmetric" else floor(0.5 - low / scale))
        write(outputs, scale, "f32")
        write(outputs + 4, zero_point, "f32")
        return stacked([1.0 / scale, zero_point])

    @macro
    def convert(values: Tile, mapping: Tile) -> Tile:
        return narrow(quantize(values, mapping[:height], mapping[height:], lowest, lowest + 255.0), kind)

    def kernel(a: QuantizeRows) -> None:
        last = (a.columns - 1) & -lanes
        for first in range(0, a.rows, height):
            rows = rows_from(first, height, a.rows)
            sources, outputs = rows * (a.columns * 4) + a.source, rows * a.output_step + a.output
            ends = within(load(sources + last * 4), a.columns - last, 0.0)
            bounds = _widened(splat(0.0, height, 2), ends)
            for at in range(0, last, lanes):
                bounds = _widened(bounds, load(sources + at * 4))
            mapping = write_header(outputs, bounds)
            for at in range(0, a.columns, lanes):
                places = outputs + (QUANTIZED_ROW_HEADER + at * size)
                store(places, convert(load(sources + at * 4), mapping), a.columns - at)

    return kernel


def extremes() -> Callable[[Extremes], None]:
    lanes = Site.target.lanes

    @macro
    def write_pair(output: int, bounds: Tile) -> None:
        for column, operation in enumerate(("min", "max")):
            write(
                output + 4 * column,
                across_lanes(operation, across_rows(operation, bounds.column(column))),
                "f32",
            )

    def kernel(a: Extremes) -> None:
        whole = a.columns & -(_VECTORS_AT_ONCE * lanes)
        for row in range(a.rows):
            source, bounds = a.source + row * a.columns * 4, splat(0.0, _VECTORS_AT_ONCE, 2)
            for at in range(0, whole, _VECTORS_AT_ONCE * lanes):
                bounds = _widened(bounds, load(steps(_VECTORS_AT_ONCE) * (4 * lanes) + (source + at * 4)))
            for at in range(whole, a.columns, lanes):
                bounds = _widened(bounds, within(load(source + at * 4), a.columns - at, 0.0))
            write_pair(a.output + 8 * row, bounds)

    return kernel


def quantize_image(kind: str) -> Callable[[QuantizeImage], None]:
    """The header is that of a row of the same sign."""
    lanes, size, lowest = Site.target.lanes, KIND_BYTES[kind], -128.0 if kind == "i8" else 0.0

    @macro
    def put(output: int, values: Tile, factor: float, zero_point: float, count: int | None) -> None:
        quantized = quantize(values, factor, zero_point, lowest, lowest + 255.0)
        if kind == "i16":
            store(output, narrow(quantized, kind), count)
        else:
            store_bytes(output, quantized, count)

    def kernel(a: QuantizeImage) -> None:
        factor, zero_point = 1.0 / read(a.header, "f32"), read(a.header + 4, "f32")
        whole, output = a.columns & -(2 * lanes), a.output

        def pad(place: int, count: int) -> int:
            for at in range(0, count, lanes):
                put(place + at * size, splat(0.0), 0.0, zero_point, count - at)
            return place + count * size

        for y in range(a.top, a.top + a.output_rows):
            if y < 0 or y >= a.height:
                output = pad(output, a.before + a.columns + a.after)
                continue
            source, output = a.source + y * a.columns * 4, pad(output, a.before)
            for at in range(0, whole, 2 * lanes):
                put(output + at * size, load(source + at * 4, "f32", 2), factor, zero_point, None)
            for at in range(whole, a.columns, lanes):
                put(output + at * size, load(source + at * 4), factor, zero_point, a.columns - at)
            output = pad(output + a.columns * size, a.after)

    return kernel
