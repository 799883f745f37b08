"""Operations along one axis: reductions, softmax and normalisation."""

from __future__ import annotations

from collections.abc import Callable

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.rows import Columns, Normalize, Rows
from lite.delegates.numba.native.activations import exp_of_negative
from lite.delegates.numba.native.arithmetic import (
    IDENTITIES,
    across_lanes,
    across_rows,
    combine,
    doubled,
    first_equal,
    fma,
    maximum,
    minimum,
    rounded,
    rows_from,
    select,
    sqrt,
    within,
)
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_floats, splat, steps, store, write
from lite.delegates.numba.native.tile import (
    F32,
    Site,
    Tile,
    cast,
)

_HEIGHT = 4
"""Rows done at once, to overlap the latencies of their reductions."""
_RUN = 128
"""The terms that a lane adds up in float32, exactly if they have 16 bits. Such runs add up as doubles."""


@macro
def _mean(sums: Tile, count: int) -> Tile:
    return across_lanes("sum", rounded(sums)) / cast("sitofp", count, F32)


def reduce_rows(operation: str, kind: str) -> Callable[[Rows], None]:
    """One float for each row, times `factor`."""
    lanes, size, identity = Site.target.lanes, KIND_BYTES[kind], IDENTITIES[operation]

    def kernel(a: Rows) -> None:
        for first in range(0, a.rows, _HEIGHT):
            rows = rows_from(first, _HEIGHT, a.rows)
            sources, totals = rows * (a.columns * size) + a.source, doubled(splat(identity, _HEIGHT))
            for start in range(0, a.columns, _RUN * lanes):
                run = splat(identity, _HEIGHT)
                for at in range(start, minimum(start + _RUN * lanes, a.columns), lanes):
                    values = within(load_floats(sources + at * size, kind), a.columns - at, identity)
                    run = combine(operation, run, values)
                totals = combine(operation, totals, doubled(run))
            write(rows * 4 + a.output, _across_lanes_rounded(operation, totals) * a.factor, "f32")

    return kernel


@macro
def _across_lanes_rounded(operation: str, totals: Tile) -> Tile:
    return rounded(across_lanes(operation, totals))


def reduce_columns(operation: str, kind: str) -> Callable[[Columns], None]:
    lanes, size, identity = Site.target.lanes, KIND_BYTES[kind], IDENTITIES[operation]

    widest = 2 if lanes < 16 else 1  # so that few lines are fetched twice

    def kernel(a: Columns) -> None:
        def strip(vectors: int, block: int, at: int) -> None:
            row_bytes, whole = a.columns * size, a.rows & -_HEIGHT
            source, rest = a.source + block * a.rows * row_bytes + at * size, splat(identity, 1, vectors)
            for row in range(whole, a.rows):
                rest = combine(operation, rest, load_floats(source + row * row_bytes, kind, vectors))
            total = doubled(rest)
            for start in range(0, whole, _RUN):
                run = splat(identity, _HEIGHT, vectors)
                for row in range(start, minimum(start + _RUN, whole), _HEIGHT):
                    values = load_floats((steps(_HEIGHT) + row) * row_bytes + source, kind, vectors)
                    run = combine(operation, run, values)
                total = combine(operation, total, doubled(across_rows(operation, run)))
            store(a.output + (block * a.columns + at) * 4, rounded(total) * a.factor, a.columns - at)

        for block in range(a.blocks):
            wide = a.columns & -widest * lanes if widest > 1 else 0
            for at in range(0, wide, widest * lanes):
                strip(widest, block, at)
            for at in range(wide, a.columns, lanes):
                strip(1, block, at)

    return kernel


def arg_max(kind: str, index_kind: str) -> Callable[[Rows], None]:
    """The first place of each row's largest value times `factor`, which is 1 or -1. A NaN is largest."""
    lanes, size, index_bytes, lowest = (
        Site.target.lanes,
        KIND_BYTES[kind],
        KIND_BYTES[index_kind],
        IDENTITIES["max"],
    )

    def kernel(a: Rows) -> None:
        for row in range(a.rows):
            source, best = a.source + row * a.columns * size, splat(lowest)
            for at in range(0, a.columns, lanes):
                values = load_floats(source + at * size, kind) * a.factor
                best = combine("max", best, within(values, a.columns - at, lowest))
            wanted, found = across_lanes("max", best), 0
            for at in range((a.columns - 1) & -lanes, -1, -lanes):
                lane = first_equal(load_floats(source + at * size, kind) * a.factor, wanted)
                found = select(lane < minimum(a.columns - at, lanes), at + lane, found)
            write(a.output + row * index_bytes, found, index_kind)

    return kernel


def softmax() -> Callable[[Rows], None]:
    """Of each row times `factor`, which is positive."""
    lanes, lowest = Site.target.lanes, IDENTITIES["max"]

    def kernel(a: Rows) -> None:
        for first in range(0, a.rows, _HEIGHT):
            offsets = rows_from(first, _HEIGHT, a.rows) * (a.columns * 4)
            sources, outputs = offsets + a.source, offsets + a.output
            peaks, sums = splat(lowest, _HEIGHT), doubled(splat(0.0, _HEIGHT))
            for at in range(0, a.columns, lanes):
                peaks = maximum(peaks, within(load(sources + at * 4), a.columns - at, lowest))
            peak = across_lanes("max", peaks)
            last = (a.columns - 1) & -lanes
            for start in range(0, last, _RUN * lanes):
                run = splat(0.0, _HEIGHT)
                for at in range(start, minimum(start + _RUN * lanes, last), lanes):
                    powers = exp_of_negative((load(sources + at * 4) - peak) * a.factor)
                    run = run + powers
                    store(outputs + at * 4, powers)
                sums = sums + doubled(run)
            # The last vector stays in registers: reading back a partial store would stall.
            powers = exp_of_negative((load(sources + last * 4) - peak) * a.factor)
            share = 1.0 / across_lanes("sum", rounded(sums) + within(powers, a.columns - last, 0.0))
            for at in range(0, last, lanes):
                store(outputs + at * 4, load(outputs + at * 4) * share)
            store(outputs + last * 4, powers * share, a.columns - last)

    return kernel


def normalize() -> Callable[[Normalize], None]:
    """Layer normalisation."""
    lanes = Site.target.lanes

    def kernel(a: Normalize) -> None:
        for first in range(0, a.rows, _HEIGHT):
            offsets = rows_from(first, _HEIGHT, a.rows) * (a.columns * 4)
            sources = offsets + a.source
            sums = squares = doubled(splat(0.0, _HEIGHT))
            for start in range(0, a.columns * a.is_centred, _RUN * lanes):
                run = splat(0.0, _HEIGHT)
                for at in range(start, minimum(start + _RUN * lanes, a.columns), lanes):
                    run = run + within(load(sources + at * 4), a.columns - at, 0.0)
                sums = sums + doubled(run)
            mean = _mean(sums, a.columns)
            for start in range(0, a.columns, _RUN * lanes):
                run = splat(0.0, _HEIGHT)
                for at in range(start, minimum(start + _RUN * lanes, a.columns), lanes):
                    centred = within(load(sources + at * 4) - mean, a.columns - at, 0.0)
                    run = fma(centred, centred, run)
                squares = squares + doubled(run)
            scale = 1.0 / sqrt(_mean(squares, a.columns) + a.epsilon)
            for at in range(0, a.columns, lanes):
                standard = (load(sources + at * 4) - mean) * scale
                result = fma(standard, load(a.gains + at * 4), load(a.offsets + at * 4))
                store(offsets + (a.output + at * 4), result, a.columns - at)

    return kernel
