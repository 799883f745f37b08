"""Bilinear resizing."""

from __future__ import annotations

from collections.abc import Callable

from lite.compiler.ops.layers import AWAY_FROM_TIES
from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.declaration import bytes_of, offsets_in
from lite.delegates.numba.calls.images import Neighbours, Resize
from lite.delegates.numba.native.arithmetic import ROUNDER, fma, narrow
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_floats, read, store
from lite.delegates.numba.native.tile import (
    Site,
    Tile,
)

_ENTRY, _ENTRY_BYTES = offsets_in(Neighbours), bytes_of(Neighbours)
_FRACTION_AT = int(_ENTRY.fraction)


def resize(kind: str) -> Callable[[Resize], None]:
    """Two rows of the source are blended first, in whole vectors, and then that row's pixels."""
    lanes, size = Site.target.lanes, KIND_BYTES[kind]

    @macro
    def blend_rows(upper: int, lower: int, down: float) -> Tile:
        return _between(load_floats(upper, kind), load_floats(lower, kind), down)

    @macro
    def blend_pixels(left: int, right: int, across: float, centre: float) -> Tile:
        result = _between(load(left), load(right), across)
        return result if kind == "f32" else narrow(fma(result - centre, AWAY_FROM_TIES, centre + ROUNDER))

    def kernel(a: Resize) -> None:
        output = a.output
        for row in range(a.row_table, a.row_table + _ENTRY_BYTES * a.rows, _ENTRY_BYTES):
            upper, lower = a.source + read(row + _ENTRY.below), a.source + read(row + _ENTRY.above)
            down, room = read(row + _FRACTION_AT, "f32"), a.columns * a.channels
            for at in range(0, a.source_columns * a.channels, lanes):
                store(a.blended + 4 * at, blend_rows(upper + at * size, lower + at * size, down))
            for entry in range(a.column_table, a.column_table + _ENTRY_BYTES * a.columns, _ENTRY_BYTES):
                left, right = a.blended + read(entry + _ENTRY.below), a.blended + read(entry + _ENTRY.above)
                across, at = read(entry + _FRACTION_AT, "f32"), 0
                while True:
                    # A whole vector may spill into the next pixels of the row, which are written later.
                    pixel = blend_pixels(left + 4 * at, right + 4 * at, across, a.centre)
                    store(output + at * size, pixel, room - at)
                    at += lanes
                    if at >= a.channels:
                        break
                output, room = output + a.channels * size, room - a.channels

    return kernel


def _between(start: Tile, end: Tile, fraction: float) -> Tile:
    return fma(end - start, fraction, start)
