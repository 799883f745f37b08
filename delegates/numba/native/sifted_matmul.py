"""Products of a sifted source, which add up in 16 bits for a group of steps. See `calls.sifting`.

They share the plain kernel's weights, and lay each panel out anew before its pixels pass.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from llvmlite import ir

from lite.delegates.numba.calls.declaration import bytes_of, offsets_in
from lite.delegates.numba.calls.products import Matmul
from lite.delegates.numba.calls.sifting import (
    GROUP_BYTES,
    LONGEST_GROUP,
    SIFTED_TILE_ROWS,
    Findings,
    Outlier,
    RowEnd,
)
from lite.delegates.numba.native.arithmetic import dot, minimum
from lite.delegates.numba.native.macro import macro, opaque
from lite.delegates.numba.native.matmul import load_panel
from lite.delegates.numba.native.memory import load, load_as, prefetch, read, splat, steps, store
from lite.delegates.numba.native.product_ends import ending
from lite.delegates.numba.native.short_sums import in_order, pair_products, widened_sums
from lite.delegates.numba.native.tile import (
    I8,
    I16,
    I32,
    Site,
    Tile,
    as_int,
    as_tile,
    cast,
    choose,
    looped,
    reinterpreted,
    shuffle,
    stacked,
    switch,
)

_FINDINGS, _OUTLIER, _ROW_END = offsets_in(Findings), offsets_in(Outlier), offsets_in(RowEnd)
_FINDINGS_BYTES, _OUTLIER_BYTES, _ROW_END_BYTES = map(bytes_of, (Findings, Outlier, RowEnd))
_Progress: TypeAlias = tuple[Tile, Tile, int, int]


def sifted_matmul(output_kind: str) -> Callable[[Matmul], None]:
    """The panels are the widest. `source` is the sift's rows, and the rest is as for the plain kernel."""
    lanes, vectors, height = Site.target.lanes, Site.target.panel_vectors, SIFTED_TILE_ROWS
    line, octets = 4 * lanes * vectors, ir.VectorType(I8, 4 * lanes)
    is_dynamic_range = output_kind == "f32"
    panel_step, expect, finish = ending(output_kind, vectors, is_dynamic_range)

    @macro
    def lay_out(first: int, second: int, kind: str, shift: int, place: int) -> None:
        """From two steps of pairs to one of words."""
        halves = []
        for step in (first, second):
            stored = load_as(step, ir.VectorType(I8 if kind == "i8" else I16, 4 * lanes), vectors // 2)
            shifted = cast("trunc", stored, I8) + cast("trunc", shift, I8)
            halves.append(reinterpreted(shifted, ir.VectorType(I16, 2 * lanes)).cells[0])
        orders = [
            [lane + 2 * lanes * way for lane in range(at, at + lanes) for way in range(2)]
            for at in (0, lanes)
        ]
        words = [shuffle(low, high, order) for low, high in zip(*halves, strict=True) for order in orders]
        store(place, Tile([words]))

    @macro
    def mend(a: Matmul, weights: int, kind: str, outlier: int, half: int) -> None:
        """Two at once, since neighbours in the list mostly wait for the same sums."""
        for each in steps(2) * half + outlier:
            sums, step = read(each + steps(2) * 4 + _OUTLIER.places, "i32")
            panel, pair = load_panel(step + weights, "i16", kind, vectors), load_as(each + _OUTLIER.pair, I32)
            store(sums + a.sums, dot(load(sums + a.sums, "i32", vectors), pair, panel, "i16"))

    @macro
    def clear(a: Matmul, first: int) -> None:
        store((steps(height) + first) * line + a.sums, splat(0.0, height, vectors))

    @macro
    def initial(a: Matmul, channels: int, weight_sums: int, first: int, rows: Tile, is_moved: bool) -> Tile:
        sums = load((steps(height) + first) * line + a.sums, "i32", vectors)
        sums = sums if is_dynamic_range else sums + load(channels, "i32", vectors)

        def moved_back() -> Tile:
            ends = rows + (a.source_step - _ROW_END_BYTES)
            centred = load_as(ends + _ROW_END.centre, I32) * load(weight_sums, "i32", vectors)
            return sums + (centred + load_as(ends + _ROW_END.correction, I32))

        return choose(is_moved, moved_back, sums)

    def accumulate(sums: Tile, sources: Tile, weights: int, is_signed: bool, group_words: int) -> Tile:
        """`GROUP_BYTES` of each source."""
        shorts: list[Tile] = []
        for word in range(LONGEST_GROUP):
            panel = load_as(weights + word * line, octets, vectors)
            for source in sources:
                values = reinterpreted(splat(load_as(source + 4 * word, I32)), octets)
                products = pair_products(panel, values) if is_signed else pair_products(values, panel)
                shorts.append(in_order(shorts.pop(0) + products) if word % group_words else products)
            if (word + 1) % group_words == 0:
                sums, shorts = in_order(sums + widened_sums(stacked(shorts))), []
        return sums

    @macro
    def added_up(a: Matmul, sums: Tile, sources: Tile, panel: int, ahead: int, turns: int, way: int) -> Tile:
        """`way` is the words of a group, negated for a signed source."""
        sources, end = opaque(sources), turns * GROUP_BYTES
        next_rows = opaque(sources[-1] + a.source_step)

        def turn(way: int, state: _Progress) -> tuple[_Progress, bool]:
            sums, at, weights, ahead = state
            prefetch(ahead)
            prefetch(next_rows + at * 4)  # a little more than their share, by a factor that costs nothing
            sums, at = accumulate(sums, sources + at, weights, way < 0, abs(way)), opaque(at + GROUP_BYTES)
            return (sums, at, weights + LONGEST_GROUP * line, ahead + a.prefetch_step), as_int(at) == end

        def loop(way: int) -> Tile:
            return looped((sums, as_tile(0), panel, ahead), partial(turn, way))[0]

        return switch(way, {each: partial(loop, each) for each in (4, 2, -4, -2, -1)}, partial(loop, 1))

    def kernel(a: Matmul) -> None:
        outliers = a.findings + _FINDINGS_BYTES
        half = read(a.findings + _FINDINGS.outliers) * (_OUTLIER_BYTES // 2)
        is_signed, group_words = (
            read(a.findings + _FINDINGS.is_signed),
            read(a.findings + _FINDINGS.group_words),
        )
        shift, laid_out = read(a.findings + _FINDINGS.shift), read(a.findings + _FINDINGS.panel)
        pairs, is_moved = a.runs * a.run_bytes >> 2, is_signed != 0 or shift != 0
        turns = (2 * pairs + GROUP_BYTES - 1) // GROUP_BYTES

        def prepare(weights: int, kind: str) -> None:
            for word in range(turns * LONGEST_GROUP):  # past the end the source is 0, so any weights will do
                first = weights + minimum(2 * word, pairs - 1) * a.weights_step
                second = weights + minimum(2 * word + 1, pairs - 1) * a.weights_step
                lay_out(first, second, kind, shift, laid_out + word * line)
            for outlier in range(outliers, outliers + half, _OUTLIER_BYTES):
                mend(a, weights, kind, outlier, half)

        last = a.pixels - height
        for first in range(0, a.pixels, height):
            clear(a, minimum(first, last))
        for panel in range(a.panels):
            weights, channels = a.weights + panel * a.weights_panel_step, a.channels + panel * line
            weight_sums = read(a.findings + _FINDINGS.weight_sums) + panel * line
            if a.weights_step == line:  # a pair of each channel fills its lane
                prepare(weights, "i16")
            else:
                prepare(weights, "i8")
            ahead, offset = weights + a.weights_panel_step, panel * panel_step(a)
            count = a.last_lanes if panel == a.panels - 1 else lanes
            for start in range(0, a.pixels, height):
                first, further = minimum(start, last), steps(height)
                sources = further * a.source_step + (a.source + first * a.source_step)
                sums = initial(a, channels, weight_sums, first, sources, is_moved)
                clear(a, first - height)  # not its own, which the last tile may overlap
                expect(a, first, further, offset)
                sums = added_up(
                    a, sums, sources, laid_out, ahead, turns, -group_words if is_signed else group_words
                )
                ahead += a.prefetch_step * turns
                finish(a, sums, 0, channels, first, further, offset, count)
            clear(a, last)

    return kernel
