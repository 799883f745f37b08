"""Matrix products, and with them convolutions and fully connected layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir

from lite.delegates.numba.calls.products import Matmul
from lite.delegates.numba.native import long_sums
from lite.delegates.numba.native.arithmetic import (
    dot,
    fma,
    maximum,
    minimum,
    rows_from,
    select,
)
from lite.delegates.numba.native.bfloats import add_pairs
from lite.delegates.numba.native.macro import macro, opaque
from lite.delegates.numba.native.memory import (
    STREAMS,
    load,
    load_as,
    prefetch,
    prefetch_stream,
    read,
    splat,
    stack,
    steps,
)
from lite.delegates.numba.native.product_ends import ending, offset_of, pixel_distances
from lite.delegates.numba.native.short_sums import in_order
from lite.delegates.numba.native.tile import (
    I8,
    I16,
    I32,
    Addresses,
    Site,
    Tile,
    as_int,
    as_tile,
    cast,
    looped,
    reinterpreted,
    shuffle,
    stacked,
)

_Progress: TypeAlias = tuple[Any, ...]
"""What a loop carries: a tile's sums, and addresses or counts."""
_Step: TypeAlias = Callable[..., _Progress]


def _by_way(weights: Addresses, kind: str, vectors: int) -> Tile:
    """One step of a panel for 16-bit sources, as two rows: the first weight of each pair, and the second."""
    lanes = Site.target.lanes
    count = lanes * vectors
    if kind == "i8":
        words = load_as(weights, ir.VectorType(I16, count))
        ways = [(words << 8 >> 8).only, (words >> 8).only]
    else:
        pairs = load_as(weights, ir.VectorType(I16, 2 * count)).only
        ways = [shuffle(pairs, pairs, range(way, 2 * count, 2)) for way in range(2)]
    cells = [[shuffle(way, way, range(at, at + lanes)) for at in range(0, count, lanes)] for way in ways]
    return cast("sext", Tile(cells), I32)


def load_panel(weights: Addresses, source_kind: str, weights_kind: str, vectors: int) -> Tile:
    """One step of a panel, in elements as wide as the source's."""
    lanes = Site.target.lanes
    if source_kind == "i16" and weights_kind == "i8":
        widened = cast("sext", load_as(weights, ir.VectorType(I8, 2 * lanes), vectors), I16)
        return reinterpreted(widened, ir.VectorType(I32, lanes))
    return load(weights, "f32" if source_kind == "f32" else "i32", vectors)


def matmul(
    source_kind: str, weights_kind: str, output_kind: str, vectors: int, form: str = ""
) -> Callable[[Matmul], None]:
    """The tile is `vectors` wide. Each step of the sum takes four bytes of each of its source rows.

    The table of channels holds the bias, then for floats the slopes; for quantized outputs the scales;
    and for dynamic-range products, whose outputs are float, the scales and the sums of the weights.
    Sums for 16-bit outputs have 48 bits: see `long_sums`. The third row then has the high part of the bias.

    The `form` "plain" is for a source that is a matrix, with one run and no table, and for channels that fill
    their vectors. Its tiles start sooner, which saves shallow layers a tenth of their time. Its rows are
    multiples of the target's `steps_at_once`.
    """
    lanes, full_rows = Site.target.lanes, Site.target.tile_rows(vectors)
    few_rows = 2 if vectors > 2 else 4  # enough sums to hide the latency of adding to one
    is_plain = form == "plain"
    is_float = source_kind in ("f32", "bf16")
    is_dynamic_range = not is_float and output_kind == "f32"
    # Arm multiplies 16 bits without adding neighbours. The weights then take twice the registers.
    widens = source_kind == "i16" and Site.target.architecture == "aarch64"
    full_rows = 4 if widens and vectors > 2 else full_rows
    is_wide, highs_bytes = output_kind == "i16", max(full_rows, STREAMS) * vectors * lanes * 4
    panel_step, expect, finish = ending(output_kind, vectors, is_dynamic_range, fills_vectors=is_plain)

    def rows_after(a: Matmul, first: int, rows: int, is_whole: bool) -> Tile:
        return steps(rows) if is_whole else rows_from(0, rows, a.pixels - first)

    def source_table(a: Matmul) -> int:
        return as_int(as_tile(0)) if is_plain else a.pixel_offsets

    def source_distances(a: Matmul, first: int, further: Tile) -> Tile:
        return (
            opaque(further * a.source_step)
            if is_plain
            else pixel_distances(a.pixel_offsets, a.source_step, first, further)
        )

    def initial(a: Matmul, channels: Addresses, rows: int, highs: int) -> Tile:
        bias = load(channels, "f32" if is_float else "i32", vectors)
        sums = splat(bias * 0 if is_dynamic_range else bias, rows)
        return long_sums.started(a, sums, highs) if is_wide else sums

    def start_of(a: Matmul, run: int) -> int:
        if is_plain:
            return as_int(as_tile(0))
        return long_sums.start_of(a, run) if is_wide else read(a.run_offsets + 8 * run)

    def length_of(a: Matmul, run: int) -> int:
        return long_sums.length_of(a, run) if is_wide else a.run_bytes

    def after_run(a: Matmul, sums: Tile, highs: int, run: int) -> Tile:
        return long_sums.carried(a, sums, highs, run) if is_wide else sums

    def panel_at(weights: Addresses) -> Tile:
        if widens:
            return _by_way(weights, weights_kind, vectors)
        return load_panel(weights, source_kind, weights_kind, vectors)

    def with_step(row: Tile, source: Addresses, panel: Tile) -> Tile:
        if source_kind == "bf16":
            return add_pairs(row, load_as(source, I32), panel)
        if is_float:
            return fma(read(source, "f32"), panel, row)
        if widens:
            first, second = cast("sext", load_as(source + steps(2) * 2, I16), I32) * panel
            return row + first + second
        return dot(row, load_as(source, I32), panel, source_kind)

    def accumulate(sums: Tile, sources: Addresses, weights: Addresses) -> Tile:
        """The rows of the tile are pixels that share a panel, or panels that share a pixel."""
        sources, weights = as_tile(sources), as_tile(weights)
        if weights.rows > 1:
            return stacked(
                [with_step(row, sources, panel_at(at)) for at, row in zip(weights, sums, strict=True)]
            )
        panel = panel_at(weights)
        return stacked([with_step(row, at, panel) for at, row in zip(sources, sums, strict=True)])

    # One row of floats waits for its own sums, so a tile for it would save nothing, and is slow to compile.
    fewest_rows = 1 if is_float else 2

    def over_runs(
        a: Matmul, start: _Progress, source: int, highs: int, step: _Step, nbytes: int = 4
    ) -> _Progress:
        """Through each `step` of a pixel's window, which is given the address of `nbytes` of the source."""

        def run(state: _Progress) -> tuple[_Progress, bool]:
            number = state[0]
            first = source + start_of(a, number)
            end = first + length_of(a, number)

            def turn(state: _Progress) -> tuple[_Progress, bool]:
                following = opaque(state[0] + nbytes)
                return (following, *step(*state)), as_int(following) == end

            done: _Progress = looped((first, *state[1:]), turn)
            sums = after_run(a, done[1], highs, number)
            return (number + 1, sums, *done[2:]), is_plain or number + 1 == a.runs

        return looped((0, *start), run)[1:]

    # Each tile is a macro, since Numba would take as long for its copies of a closure as for all the rest.
    @macro
    def tile(a: Matmul, rows: int, is_whole: bool, first: int, group: int, panel: int, ahead: int) -> int:
        further, highs = rows_after(a, first, rows, is_whole), stack(highs_bytes)
        source = a.source + group * a.source_group_step + offset_of(source_table(a), a.source_step, first)
        distances = source_distances(a, first, further)
        weights = a.weights + group * a.weights_group_step + panel * a.weights_panel_step
        channels = a.channels + group * a.channels_group_step + panel * vectors * lanes * 4
        sums, offset = initial(a, channels, rows, highs), group * a.output_group_step + panel * panel_step(a)
        expect(a, first, further, offset)
        together = Site.target.steps_at_once(source_kind) if is_plain and rows == full_rows else 1

        def step(at: int, sums: Tile, weights: int, ahead: int) -> _Progress:
            prefetch(ahead + steps(max(together // 2, 1)) * 64)
            for k in range(together):
                sums = accumulate(sums, distances + (at + 4 * k), weights)
                weights = as_int(opaque(as_tile(weights + a.weights_step)))
                sums = sums if is_float or together == 1 else in_order(sums)
            return sums, weights, ahead + together * a.prefetch_step

        sums, _, reached = over_runs(a, (sums, weights, ahead), source, highs, step, 4 * together)
        count = select(panel == a.panels - 1, a.last_lanes, lanes)
        finish(a, sums, highs, channels, first, further, offset, count)
        return as_int(reached)

    @macro
    def tile_of_panels(a: Matmul, group: int, turn: int, turns: int, count: int) -> None:
        panels = minimum(steps(STREAMS) * turns + turn, count - 1)
        pixel, highs = minimum(0, a.pixels - 1), stack(highs_bytes)
        source = a.source + group * a.source_group_step + offset_of(a.pixel_offsets, a.source_step, pixel)
        weights = panels * a.weights_panel_step + (a.weights + group * a.weights_group_step)
        channels = panels * (vectors * lanes * 4) + (a.channels + group * a.channels_group_step)

        def step(at: int, sums: Tile, taken: int) -> _Progress:
            prefetch_stream(weights + taken, 64)
            return accumulate(sums, at, weights + taken), taken + a.weights_step

        sums, _ = over_runs(a, (initial(a, channels, 1, highs), 0), source, highs, step)
        offsets = panels * panel_step(a) + group * a.output_group_step
        finish(a, sums, highs, channels, pixel, steps(1), offsets, None)

    def kernel(a: Matmul) -> None:
        for group in range(a.groups):
            # A single pixel takes several panels at once, each from a long stream of them.
            # Floats wait for their sums, so doing a panel twice takes them no longer.
            whole = a.panels - (a.last_lanes < lanes) if a.pixels == 1 else 0
            streamed = whole if is_float and whole % STREAMS > 1 else whole - whole % STREAMS
            turns = (streamed + STREAMS - 1) // STREAMS
            for turn in range(turns):
                tile_of_panels(a, group, turn, turns, streamed)
            for panel in range(streamed, a.panels):
                # While this panel is in use the next comes in from memory, a little at each step.
                ahead = a.weights + group * a.weights_group_step + (panel + 1) * a.weights_panel_step
                first = 0
                while maximum(first - 1, 0) + full_rows <= a.pixels:  # the last may overlap by a pixel
                    if full_rows + fewest_rows <= a.pixels - first <= 2 * few_rows:
                        break  # two lower tiles waste less than a full one and a lower one
                    ahead = tile(
                        a, full_rows, True, minimum(first, a.pixels - full_rows), group, panel, ahead
                    )
                    first += full_rows
                while first + fewest_rows <= a.pixels:
                    ahead = tile(a, few_rows, False, first, group, panel, ahead)
                    first += few_rows
                if not is_float and first < a.pixels:
                    tile(a, 1, True, first, group, panel, ahead)

    return kernel
