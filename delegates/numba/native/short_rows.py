"""Operations along an axis of a few elements, such as the classes of a pixel.

A row would leave most of a vector empty, and reducing across lanes is slow. So each lane takes a row:
the rows are first turned into planes on the stack, one vector for each column.
"""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.rows import LONGEST_SHORT_ROW, Rows
from lite.delegates.numba.native.activations import exp_of_negative
from lite.delegates.numba.native.arithmetic import IDENTITIES, combine, maximum, minimum, rows_from, select
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import ELEMENTS, as_floats, load, load_as, splat, stack, steps, store
from lite.delegates.numba.native.shuffling import joined, picked, transposed
from lite.delegates.numba.native.tile import I32, Site, Tile, cast, counting, stacked


@macro
def _room() -> int:
    """For a vector of rows."""
    return stack(4 * Site.target.lanes * LONGEST_SHORT_ROW + 64)


@macro
def _four_columns(addresses: Tile, kind: str) -> Tile:
    fours = load_as(addresses, ir.VectorType(ELEMENTS[kind], 4))
    return transposed(as_floats(stacked([joined(fours[row::4]) for row in range(4)]), kind))


@macro
def _store_four_columns(addresses: Tile, columns: Tile) -> None:
    """Row after row, so that each covers what the one before has written past its end."""
    fours = transposed(columns)
    for row, address in enumerate(addresses):
        first = row // 4 * 4
        store(address, picked(fours[row % 4], fours[row % 4], range(first, first + 4)))


@macro
def _to_planes(a: Rows, first: int, planes: int, kind: str) -> None:
    lanes, size = Site.target.lanes, KIND_BYTES[kind]
    sources = rows_from(first, lanes, a.rows) * (a.columns * size) + a.source
    with counting(0, (a.columns + 3) & -4, 4) as at:
        store((steps(4) + at) * (4 * lanes) + planes, _four_columns(sources + at * size, kind))


def short_reduce(operation: str, kind: str) -> Callable[[Rows], None]:
    """One float for each row, times `factor`."""
    lanes, identity = Site.target.lanes, IDENTITIES[operation]

    def kernel(a: Rows) -> None:
        planes = _room()
        for first in range(0, a.rows, lanes):
            _to_planes(a, first, planes, kind)
            total = splat(identity)
            for column in range(a.columns):
                total = combine(operation, total, load(planes + column * 4 * lanes))
            store(a.output + 4 * first, total * a.factor, a.rows - first)

    return kernel


@macro
def _is_larger(values: Tile, best: Tile) -> Tile:
    return ((values > best) | values.is_nan()) & (best == best)


@macro
def _as_indices(positions: Tile, kind: str) -> Tile:
    return cast("sext", cast("fptosi", positions, I32), ELEMENTS[kind])


def short_arg_max(kind: str, index_kind: str) -> Callable[[Rows], None]:
    """The first place of each row's largest value times `factor`, which is 1 or -1. A NaN is largest."""
    lanes, index_bytes = Site.target.lanes, KIND_BYTES[index_kind]

    def kernel(a: Rows) -> None:
        planes = _room()
        for first in range(0, a.rows, lanes):
            _to_planes(a, first, planes, kind)
            best, found, position = load(planes) * a.factor, splat(0.0), splat(0.0)
            for column in range(1, a.columns):
                values, position = load(planes + column * 4 * lanes) * a.factor, position + 1.0
                found = select(_is_larger(values, best), position, found)
                best = combine("max", best, values)
            store(a.output + first * index_bytes, _as_indices(found, index_kind), a.rows - first)

    return kernel


def short_softmax() -> Callable[[Rows], None]:
    """Of each row times `factor`, which is positive."""
    lanes, lowest = Site.target.lanes, IDENTITIES["max"]

    def kernel(a: Rows) -> None:
        planes, spare = _room(), _room()
        end, row_bytes = planes + a.columns * 4 * lanes, 4 * a.columns
        for first in range(0, a.rows, lanes):
            _to_planes(a, first, planes, "f32")
            peak, total = splat(lowest), splat(0.0)
            for plane in range(planes, end, 4 * lanes):
                peak = maximum(peak, load(plane))
            for plane in range(planes, end, 4 * lanes):
                powers = exp_of_negative((load(plane) - peak) * a.factor)
                total = total + powers
                store(plane, powers)
            # A row's last four reach into what follows it, so they go first. The last rows go by the stack.
            output, share, is_last = a.output + first * row_bytes, 1.0 / total, first + lanes + 3 > a.rows
            rows = steps(lanes) * row_bytes + select(is_last, spare, output)
            for at in range((a.columns - 1) & -4, -1, -4):
                _store_four_columns(rows + 4 * at, load((steps(4) + at) * (4 * lanes) + planes) * share)
            if is_last:
                count = minimum(a.rows - first, lanes) * a.columns
                for at in range(0, count, lanes):
                    store(output + 4 * at, load(spare + 4 * at), count - at)

    return kernel
