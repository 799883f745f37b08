"""Products with few channels. The lanes share out a pixel's window, and are added up at the end."""

from __future__ import annotations

from collections.abc import Callable

from lite.delegates.numba.calls.products import Matmul
from lite.delegates.numba.native.arithmetic import dot, fma, minimum, rows_from, within
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, read, splat, steps
from lite.delegates.numba.native.product_ends import ending, offset_of, pixel_distances
from lite.delegates.numba.native.tile import I32, Site, Tile, cast, shuffle, single

_MOST_PIXELS = 8
"""Each one's address takes a register."""


def _totals(sums: Tile) -> Tile:
    """One vector, with the total of each cell in a lane. All add up in the same order."""
    lanes, cells = Site.target.lanes, [cell for row in sums.cells for cell in row]
    for _ in range(lanes.bit_length() - 1):
        pairs = [cells[at : at + 2] for at in range(0, len(cells), 2)]
        halves = ([single(shuffle(p[0], p[-1], range(way, 2 * lanes, 2))) for way in range(2)] for p in pairs)
        cells = [(even + odd).only for even, odd in halves]
    return single(cells[0])


def narrow_matmul(source_kind: str, output_kind: str, channels: int) -> Callable[[Matmul], None]:
    """A tile's results fill one vector, pixel by pixel. The table of channels repeats likewise."""
    lanes, is_float = Site.target.lanes, source_kind == "f32"
    height, vector, kind = min(lanes // channels, _MOST_PIXELS), 4 * lanes, "f32" if is_float else "i32"
    finish = ending(output_kind, 1, is_dynamic_range=False).finish

    @macro
    def zeros() -> Tile:
        return (
            splat(0.0, height, channels) if is_float else cast("bitcast", splat(0.0, height, channels), I32)
        )

    @macro
    def accumulate(sums: Tile, sources: Tile, weights: int, nbytes: int | None) -> Tile:
        """Of the sources, only so many bytes if that is given: a stray NaN times zero would count."""
        values = load(sources, kind)
        if not is_float:
            return dot(sums, values, load(weights, kind, channels), source_kind)
        values = values if nbytes is None else within(values, nbytes >> 2, 0.0)
        return fma(values, load(weights, kind, channels), sums)

    @macro
    def windows(a: Matmul, first: int) -> Tile:
        further = rows_from(0, height, a.pixels - first)
        start = a.source + offset_of(a.pixel_offsets, a.source_step, first)
        return pixel_distances(a.pixel_offsets, a.source_step, first, further) + start

    @macro
    def finish_tile(a: Matmul, sums: Tile, first: int) -> None:
        count = minimum(a.pixels - first, height) * channels
        finish(a, _totals(sums) + load(a.channels, kind), 0, a.channels, first, steps(1), 0, count)

    def kernel(a: Matmul) -> None:
        whole = a.run_bytes & -vector
        for first in range(0, a.pixels, height):
            sums, sources, weights = zeros(), windows(a, first), a.weights
            for run in range(a.runs):
                start = read(a.run_offsets + 8 * run)
                for at in range(start, start + whole, vector):
                    sums, weights = accumulate(sums, sources + at, weights, None), weights + channels * vector
                if whole < a.run_bytes:
                    sums = accumulate(sums, sources + (start + whole), weights, a.run_bytes - whole)
                    weights += channels * vector
            finish_tile(a, sums, first)

    return kernel
