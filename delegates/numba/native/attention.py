"""Attention in one pass over the keys that the mask lets through, a block at a time.

Each row keeps its highest score so far, its sum of exponentials and its weighted sum of values. When a block
raises the first, the other two are scaled down. So the memory does not grow with the number of keys.
The kernels read keys and values in either layout.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from llvmlite import ir

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.attention import (
    FEW_BLOCK,
    HIDDEN,
    MANY_BLOCK,
    MARGIN,
    OVERRUN,
    Attend,
    TwoProducts,
    VisibleRuns,
)
from lite.delegates.numba.native.activations import exp_of_negative, tanh
from lite.delegates.numba.native.arithmetic import (
    absolute,
    across_lanes,
    across_rows,
    fma,
    maximum,
    minimum,
    rows_from,
    select,
    within,
)
from lite.delegates.numba.native.macro import inlined, macro, opaque
from lite.delegates.numba.native.memory import (
    load,
    load_as,
    load_floats,
    prefetch,
    read,
    splat,
    steps,
    store,
    write,
)
from lite.delegates.numba.native.shuffling import transposed
from lite.delegates.numba.native.tile import F32, Operand, Site, Tile, as_tile, each, looped, shuffle, stacked

_LOWEST = -3.4028234663852886e38
"""Where a row's peak starts. From minus infinity, a score that is masked by it would give a NaN."""
_INFINITY = math.inf
_PRODUCT_ROWS, _FEW_PRODUCT_ROWS = 6, 4
_ROWS_AHEAD = 8
_LINES_AHEAD = 4
"""Of each value, fetched while its score is exponentiated: all of it, for the usual 64 floats."""


def visible_runs() -> Callable[[VisibleRuns], None]:
    lanes = Site.target.lanes

    @macro
    def raised(highest: Tile, mask: Tile) -> Tile:
        """A NaN counts as visible."""
        return maximum(highest, select(mask <= HIDDEN, mask, 0.0))

    @macro
    def top_of(vector: Tile, count: int) -> Tile:
        return across_lanes("max", within(vector, count, -_INFINITY))

    def kernel(a: VisibleRuns) -> None:
        output = a.output
        for matrix in range(a.matrices):
            for first in range(0, a.rows, a.tile_rows):
                starts = a.mask_starts + 8 * (matrix * a.rows + first)
                ceiling, count, end = splat(-_INFINITY), 0, -1
                for at in range(0, a.length, lanes):
                    highest = splat(-_INFINITY)
                    for row in range(minimum(a.rows - first, a.tile_rows)):
                        highest = raised(highest, load(a.mask + read(starts + 8 * row) + 4 * at))
                    top = top_of(highest, a.length - at)
                    if top < 0:
                        ceiling = maximum(ceiling, top)
                        continue
                    if at != end:
                        count += 1
                        write(output + 8 * count, at, "i32")
                    end = minimum(at + lanes, a.length)
                    write(output + 8 * count + 4, end, "i32")
                write(output, across_lanes("max", ceiling), "f32")
                write(output + 4, count, "i32")
                output += a.output_step

    return kernel


@macro
def _squashed(a: Attend, products: Tile) -> Tile:
    return tanh(products * a.squash)


@macro
def _masked(a: Attend, products: Tile, mask: Operand) -> Tile:
    return select(as_tile(mask) < a.cut, mask, products * a.scale + mask)


@macro
def _is_doubtful(peaks: Tile, runs: int) -> Tile:
    sizes = across_rows("max", Tile([[cell] for row in absolute(peaks).cells for cell in row]))
    return across_lanes("max", sizes) > read(runs, "f32") * (-1 / MARGIN)


@inlined
def _in_full_tiles(count: int) -> int:
    """How many of so many rows: up to two lower tiles waste less on the rest than a full one would."""
    left = count % _PRODUCT_ROWS
    return count - left - (_PRODUCT_ROWS if 0 < left <= 2 and count > _PRODUCT_ROWS else 0)


def attend_many(kind: str) -> Callable[[Attend], None]:
    """Each lane has a query, so keys and values are read as scalars, and the softmax stays within lanes.

    The workspace has lines with a float for each of the tile's queries: those of the queries, of the results
    and of the scores. After them come a block's keys or values as floats, if they are stored otherwise.
    """
    lanes, vectors, size = Site.target.lanes, Site.target.panel_vectors, KIND_BYTES[kind]
    tile_rows, line, is_narrow = lanes * vectors, 4 * lanes * vectors, kind != "f32"

    @macro
    def product(scalars: Tile, step: int, lines: int, count: int) -> Tile:
        scalars, end = opaque(scalars), lines + count * line
        together = Site.target.steps_at_once("f32") if scalars.rows == _PRODUCT_ROWS else 1

        def turn(state: tuple[Tile, int, Tile]) -> tuple[tuple[Tile, int, Tile], bool]:
            sums, place, offset = state
            panel, rows = load(place, "f32", vectors), zip(scalars + offset, sums, strict=True)
            sums = stacked([fma(read(at, "f32"), panel, row) for at, row in rows])
            return (sums, place + line, opaque(offset + step)), place + line == end

        return looped((splat(0.0, scalars.rows, vectors), lines, as_tile(0)), turn, together)[0]

    @macro
    def square_at(rows: Tile) -> Tile:
        return transposed(load(rows))

    def kernel(a: Attend) -> None:
        queries = a.workspace
        results = queries + line * ((a.depth + lanes - 1) & -lanes)
        scores = results + line * ((a.width + lanes - 1) & -lanes)
        floats = scores + line * MANY_BLOCK
        has_terms = a.is_masked or a.squash != 0

        def as_floats(
            source: int, step: int, depth_step: int, count: int, depth: int
        ) -> tuple[int, int, int]:
            if not is_narrow:
                return source, step, depth_step
            by_key = depth_step == size
            outer, outer_step, inner = (count, step, depth) if by_key else (depth, depth_step, count)
            pitch = 4 * ((inner + lanes - 1) & -lanes)
            for row in range(outer):
                for at in range(0, inner, lanes):
                    store(
                        floats + row * pitch + 4 * at,
                        load_floats(source + row * outer_step + at * size, kind),
                    )
            return (floats, pitch, 4) if by_key else (floats, 4, pitch)

        def score(keys: int, count: int) -> None:
            source, step, depth_step = as_floats(keys, a.key_step, a.key_depth_step, count, a.depth)
            scale, rest = 1.0 if has_terms else a.scale, _in_full_tiles(count)

            def note(chosen: Tile) -> None:
                sums = product(chosen * step + source, depth_step, queries, a.depth)
                store(chosen * line + scores, sums * scale)

            for key in range(0, rest, _PRODUCT_ROWS):
                note(steps(_PRODUCT_ROWS) + key)
            for key in range(rest, count, _FEW_PRODUCT_ROWS):
                note(rows_from(key, _FEW_PRODUCT_ROWS, count))
            if a.squash != 0:
                for at in range(scores, scores + count * line, 4 * lanes):
                    store(at, _squashed(a, load(at)))

        def add_mask(mask: int, starts: int, rows: int, count: int) -> None:
            if a.is_mask_shared:
                for key in range(count):
                    place, term = scores + key * line, read(mask + read(starts) + 4 * key, "f32")
                    store(place, _masked(a, load(place, "f32", vectors), term))
                return
            for vector in range(vectors):
                own = read(rows_from(vector * lanes, lanes, rows) * 8 + starts) + mask
                for key in range(0, count, lanes):
                    places = (steps(lanes) + key) * line + (scores + 4 * lanes * vector)
                    store(places, _masked(a, load(places), square_at(own + 4 * key)))

        def mix(values: int, count: int, kept: Tile) -> None:
            source, step, depth_step = as_floats(values, a.value_step, a.value_depth_step, count, a.width)

            def add(chosen: Tile) -> None:
                places, sums = (
                    chosen * line + results,
                    product(chosen * depth_step + source, step, scores, count),
                )
                store(places, fma(load(places, "f32", vectors), kept, sums))

            rest = _in_full_tiles(a.width)
            for column in range(0, rest, _PRODUCT_ROWS):
                add(steps(_PRODUCT_ROWS) + column)
            for column in range(rest, a.width, _FEW_PRODUCT_ROWS):
                add(rows_from(column, _FEW_PRODUCT_ROWS, a.width))

        for matrix in range(a.matrices):
            keys = a.keys + read(a.key_starts + 8 * matrix)
            values = a.values + read(a.value_starts + 8 * matrix)
            for tile in range((a.rows + tile_rows - 1) // tile_rows):
                first, rows = matrix * a.matrix_rows + tile * tile_rows, a.rows - tile * tile_rows
                for vector in range(vectors):
                    sources = (rows_from(vector * lanes, lanes, rows) + first) * (4 * a.depth) + a.queries
                    for at in range(0, a.depth, lanes):
                        places = (steps(lanes) + at) * line + (queries + 4 * lanes * vector)
                        store(places, square_at(sources + 4 * at))
                runs = a.runs + matrix * a.matrix_runs_step + tile * a.runs_step
                while True:
                    peaks, totals = splat(_LOWEST, 1, vectors), splat(0.0, 1, vectors)
                    for at in range(results, scores, line):
                        store(at, totals)
                    for run in range(runs + 8, runs + 8 + 8 * read(runs + 4, "i32"), 8):
                        end = read(run + 4, "i32")
                        for begin in range(read(run, "i32"), end, MANY_BLOCK):
                            count, before = minimum(end - begin, MANY_BLOCK), peaks
                            score(keys + begin * a.key_step, count)
                            if has_terms:
                                add_mask(a.mask + 4 * begin, a.mask_starts + 8 * first, rows, count)
                            for at in range(scores, scores + count * line, line):
                                peaks = maximum(peaks, load(at, "f32", vectors))
                            kept, sums = exp_of_negative(before - peaks), splat(0.0, 1, vectors)
                            ahead = values + begin * a.value_step
                            for at in range(scores, scores + count * line, line):
                                prefetch(steps(_LINES_AHEAD) * 64 + ahead)
                                ahead += a.value_step
                                powers = exp_of_negative(load(at, "f32", vectors) - peaks)
                                store(at, powers)
                                sums = sums + powers
                            totals = fma(totals, kept, sums)
                            mix(values + begin * a.value_step, count, kept)
                    if not _is_doubtful(peaks, runs):
                        break
                    runs = a.all_runs
                store(scores, 1.0 / totals)
                for vector in range((minimum(rows, tile_rows) + lanes - 1) // lanes):
                    outputs = (rows_from(vector * lanes, lanes, rows) + first) * (4 * a.width) + a.output
                    shares = load(scores + 4 * lanes * vector)
                    for at in range(0, a.width, lanes):
                        square = load((steps(lanes) + at) * line + (results + 4 * lanes * vector)) * shares
                        store(outputs + 4 * at, transposed(square), a.width - at)

    return kernel


def _lane_sums(row: Tile) -> Tile:
    """A short vector that has the sum of each of the row's vectors, whose number is a power of two."""

    def pairs_added(a: Tile, b: Tile, lanes: int) -> Tile:
        even, odd = (each(lambda x, y, at=at: shuffle(x, y, range(at, lanes, 2)), a, b) for at in (0, 1))
        return even + odd

    parts = [row.column(column) for column in range(row.columns)]
    while len(parts) > 1:
        parts = [pairs_added(a, b, 2 * a.type.count) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    (sums,) = parts
    while sums.type.count > row.columns:
        sums = pairs_added(sums, sums, sums.type.count)
    return sums


def attend_few(kind: str, height: int) -> Callable[[Attend], None]:
    """The lanes run along whichever axis of the cache is contiguous. The time goes into reading it.

    The workspace has a block's scores for each of `height` queries, and then their results.
    """
    lanes, vectors, size = Site.target.lanes, Site.target.panel_vectors, KIND_BYTES[kind]
    scores_step = 4 * (FEW_BLOCK + OVERRUN)

    @macro
    def add_dots(sums: Tile, left: Tile, right: Tile, count: int | None) -> Tile:
        factors, columns = load(left), Tile([[row[0] for row in load_floats(right, kind).cells]])
        if count is not None:
            factors, columns = (within(x, count, 0.0) for x in (factors, columns))
        return fma(factors, columns, sums)

    @macro
    def add_sums(places: Tile, sums: Tile) -> None:
        store(places, load_as(places, ir.VectorType(F32, vectors)) + stacked(list(map(_lane_sums, sums))))

    @macro
    def prefetch_vectors(address: int) -> None:
        prefetch(steps(math.ceil(vectors * lanes * size / 64)) * 64 + address)

    def kernel(a: Attend) -> None:
        scores = steps(height) * scores_step + a.workspace
        results = steps(height) * (4 * (a.width + OVERRUN)) + (a.workspace + height * scores_step)

        def add_product(
            outputs: Tile, left: Tile, right: int, step: int, sum_step: int, count: int, depth: int
        ) -> None:
            """To each of `count` columns of the outputs, a sum of `depth` products."""
            if sum_step == size:
                for column in range(0, count, vectors):
                    sources = rows_from(column, vectors, count) * step + right
                    sums, at = splat(0.0, height, vectors), 0
                    while at + lanes <= depth:
                        prefetch(sources + (at * size + _ROWS_AHEAD * step))
                        sums = add_dots(sums, left + 4 * at, sources + at * size, None)
                        at += lanes
                    if at < depth:
                        prefetch(sources + (at * size + _ROWS_AHEAD * step))
                        sums = add_dots(sums, left + 4 * at, sources + at * size, depth - at)
                    add_sums(outputs + 4 * column, sums)
            else:
                for column in range(0, count, vectors * lanes):
                    sums = splat(0.0, height, vectors)
                    for at in range(depth):
                        source = right + at * sum_step + column * size
                        prefetch_vectors(source + _ROWS_AHEAD * sum_step)
                        sums = fma(read(left + 4 * at, "f32"), load_floats(source, kind, vectors), sums)
                    store(outputs + 4 * column, load(outputs + 4 * column, "f32", vectors) + sums)

        def clear(rows: Tile, count: int) -> None:
            for at in range(0, count + vectors * lanes - lanes, lanes):
                store(rows + 4 * at, splat(0.0, height))

        for matrix in range(a.matrices):
            keys = a.keys + read(a.key_starts + 8 * matrix)
            values = a.values + read(a.value_starts + 8 * matrix)
            for first in range(0, a.rows, height):
                rows = rows_from(first, height, a.rows) + matrix * a.matrix_rows
                queries, masks = rows * (4 * a.depth) + a.queries, read(rows * 8 + a.mask_starts) + a.mask
                runs = a.runs + matrix * a.matrix_runs_step
                while True:
                    peaks, totals = splat(_LOWEST, height), splat(0.0, height)
                    clear(results, a.width)
                    for run in range(runs + 8, runs + 8 + 8 * read(runs + 4, "i32"), 8):
                        end = read(run + 4, "i32")
                        for begin in range(read(run, "i32"), end, FEW_BLOCK):
                            count, before = minimum(end - begin, FEW_BLOCK), peaks
                            clear(scores, count)
                            block = keys + begin * a.key_step
                            add_product(scores, queries, block, a.key_step, a.key_depth_step, count, a.depth)
                            for at in range(0, count, lanes):
                                products = load(scores + 4 * at)
                                if a.squash != 0:
                                    products = _squashed(a, products)
                                masked = _masked(a, products, load(masks + 4 * (begin + at)))
                                masked = within(masked, count - at, -_INFINITY)
                                store(scores + 4 * at, masked)
                                peaks = maximum(peaks, masked)
                            peaks = splat(across_lanes("max", peaks))
                            kept, sums = exp_of_negative(before - peaks), splat(0.0, height)
                            for at in range(0, count, lanes):
                                powers = exp_of_negative(load(scores + 4 * at) - peaks)
                                store(scores + 4 * at, powers)
                                sums = sums + powers
                            totals = fma(totals, kept, sums)
                            for at in range(0, a.width, lanes):
                                store(results + 4 * at, load(results + 4 * at) * kept)
                            block = values + begin * a.value_step
                            add_product(
                                results, scores, block, a.value_depth_step, a.value_step, a.width, count
                            )
                    if not _is_doubtful(peaks, runs):
                        break
                    runs = a.all_runs
                shares = 1.0 / splat(across_lanes("sum", totals))
                for at in range(0, a.width, lanes):
                    store(
                        rows * (4 * a.width) + (a.output + 4 * at),
                        load(results + 4 * at) * shares,
                        a.width - at,
                    )

    return kernel


def two_products() -> Callable[[TwoProducts], None]:
    """Half of a rotation by positions."""
    lanes = Site.target.lanes

    def kernel(p: TwoProducts) -> None:
        for row in range(p.rows):
            a, b = p.a + read(p.a_starts + 8 * row), p.b + read(p.b_starts + 8 * row)
            c, d = p.c + read(p.c_starts + 8 * row), p.d + read(p.d_starts + 8 * row)
            for column in range(0, p.columns, lanes):
                at = 4 * column
                first, second = load(a + at) * load(b + at), load(c + at) * load(d + at)
                total = fma(first, p.first_scale, second * p.second_scale)
                store(p.output + row * p.output_step + at, total, p.columns - column)

    return kernel
