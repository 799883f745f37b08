"""Products with weights that are unpacked in registers: with few rows, the time goes into reading them.

The rows of a tile are rows of the source that share a panel, or else panels that share its one row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from llvmlite import ir

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.packed import NIBBLE_STEP, PackedProduct
from lite.delegates.numba.calls.quantizing import QUANTIZED_ROW_HEADER
from lite.delegates.numba.native.arithmetic import dot, fma, minimum, rows_from
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import (
    STREAMS,
    load,
    load_as,
    load_floats,
    prefetch_stream,
    read,
    splat,
    steps,
    store,
)
from lite.delegates.numba.native.short_sums import in_order, pair_products, widened_sums, x86
from lite.delegates.numba.native.tile import (
    F32,
    I8,
    I16,
    I32,
    Site,
    Tile,
    as_int,
    cast,
    constant,
    reinterpreted,
    stacked,
    when,
)


class _Method(NamedTuple):
    """How one form of weights is multiplied. The functions are of tiles."""

    source_bytes: int
    weights_bytes: int
    """Of a panel. This and the last are what one call of `accumulate` takes."""
    accumulate: Callable[[Tile, Tile, Tile, Tile], Tile]
    """From sums, sources, one panel's weights and its block's scales, to new sums."""
    sums_kind: str = ""
    """That of a block's sums, which are yet to be scaled. With none, `accumulate` adds to the totals."""
    scales_kind: str = "f32"
    header: int = 0
    """The bytes before a row's values."""
    unit: float = 1.0


def _walker(method: _Method, height: int) -> Callable[[PackedProduct], None]:
    lanes, vectors = Site.target.lanes, Site.target.panel_vectors
    width, streams = lanes * vectors, STREAMS if height == 1 else 1
    source_bytes, weights_bytes, header = method.source_bytes, method.weights_bytes, method.header
    line, scales_bytes, tile_rows = 4 * width, width * KIND_BYTES[method.scales_kind], height * streams

    @macro
    def begin(totals: Tile) -> Tile:
        zeros = splat(0.0, tile_rows, vectors)
        return {"": totals, "f32": zeros, "i32": cast("bitcast", zeros, I32)}[method.sums_kind]

    @macro
    def accumulate(sums: Tile, sources: Tile, weights: Tile, scales: Tile) -> Tile:
        if streams == 1:
            return method.accumulate(sums, sources, weights, scales)
        prefetch_stream(weights, weights_bytes)
        by_panel = zip(sums, weights, scales, strict=True)
        return stacked([method.accumulate(row, sources, at, own) for row, at, own in by_panel])

    @macro
    def end(totals: Tile, sums: Tile, scales: Tile) -> Tile:
        if not method.sums_kind:
            return sums
        floats = sums if method.sums_kind == "f32" else cast("sitofp", sums, F32)
        return fma(floats, load_floats(scales, method.scales_kind, vectors), totals)

    @macro
    def finish(totals: Tile, sources: Tile, panels: Tile, outputs: Tile, counts: Tile) -> None:
        biases = load(panels, "f32", vectors)
        if header:
            centred = fma(
                -read(sources + 4, "f32"), load(panels + line, "f32", vectors), totals * method.unit
            )
            results = fma(centred, read(sources, "f32"), biases)
        else:
            results = totals + biases
        for stream, count in enumerate(map(as_int, counts)):
            rows = slice(stream * height, (stream + 1) * height)
            for column in range(vectors):
                with when(count > column * lanes):
                    store(
                        outputs[rows] + 4 * column * lanes,
                        results[rows].column(column),
                        count - column * lanes,
                    )

    def kernel(a: PackedProduct) -> None:
        count = (a.channels + width - 1) // width
        turns = (count + streams - 1) // streams
        for turn in range(turns):
            chosen = minimum(steps(streams) * turns + turn, count - 1)
            panels, channels = chosen * a.panel_bytes + a.weights, chosen * width
            for first in range(0, a.rows, height):
                rows = rows_from(first, height, a.rows)
                sources, totals = rows * a.source_step + a.source, splat(0.0, tile_rows, vectors)
                taken, at = 2 * line, header
                for _ in range(a.blocks):
                    scales, sums, last = panels + taken, begin(totals), at + a.block_bytes
                    taken += scales_bytes
                    while True:
                        sums = accumulate(sums, sources + at, panels + taken, scales)
                        taken, at = taken + weights_bytes, at + source_bytes
                        if at == last:
                            break
                    totals = end(totals, sums, scales)
                outputs = rows * a.output_step + (channels * 4 + a.output)
                finish(totals, sources, panels, outputs, a.channels - channels)

    return kernel


def nibble_product(kind: str, unroll: int, scales_kind: str, height: int) -> Callable[[PackedProduct], None]:
    """In a word of weights, nibble n of every element of the source's size belongs to part n of the step."""
    target, lanes, vectors = Site.target, Site.target.lanes, Site.target.panel_vectors
    line, step = 4 * lanes * vectors, NIBBLE_STEP * KIND_BYTES[kind]
    octets, shorts = ir.VectorType(I8, 4 * lanes), ir.VectorType(I16, 2 * lanes)

    def parts(weights: Tile, unpack: Callable[[Tile], list[Tile]]) -> Iterator[tuple[int, Tile]]:
        """Each with the offset of the four bytes of the source that it multiplies."""
        for number in range(unroll):
            for part, panel in enumerate(unpack(load(weights + number * line, "i32", vectors))):
                yield number * step + 4 * part, panel

    def shifted(words: Tile) -> list[Tile]:
        """As bytes they come times 16, which needs no sign."""
        if kind != "i16":
            return [part & -0x0F0F0F10 for part in (words << 4, words)]
        return [
            reinterpreted(reinterpreted(words, shorts) << shift >> 12, words.type) for shift in (12, 8, 4, 0)
        ]

    def by_dots(sums: Tile, sources: Tile, weights: Tile, _: Tile) -> Tile:
        for at, panel in parts(weights, shifted):
            pairs = zip(sources + at, sums, strict=True)
            sums = stacked([dot(row, load_as(source, I32), panel, kind) for source, row in pairs])
        return sums

    def looked_up(words: Tile) -> list[Tile]:
        signed = Tile([[constant(octets, [*range(8), *range(-8, 0)] * (lanes // 4))]])
        halves = (reinterpreted(part & 0x0F0F0F0F, octets) for part in (words, words >> 4))
        return [x86(("pshuf.b", "pshuf.b"), I8, signed, half) for half in halves]

    def by_pairs(totals: Tile, sources: Tile, weights: Tile, scales: Tile) -> Tile:
        sums = reinterpreted(splat(0.0, totals.rows, vectors), shorts)
        for at, panel in parts(weights, looked_up):
            factors = (reinterpreted(splat(load_as(source, I32)), octets) for source in sources + at)
            products = (pair_products(each_row, panel) for each_row in factors)
            sums = stacked([in_order(row + more) for row, more in zip(sums, products, strict=True)])
        whole = widened_sums(sums)
        return fma(cast("sitofp", whole, F32), load_floats(scales, scales_kind, vectors), totals)

    method = _Method(unroll * step, unroll * line, by_pairs, "", scales_kind, QUANTIZED_ROW_HEADER)
    if target.architecture != "x86_64" or target.byte_dot or target.is_emulated:
        method = method._replace(accumulate=by_dots, sums_kind="i32", unit=1.0 if kind == "i16" else 1 / 16)
    return _walker(method, height)


def widening_product(kind: str, has_zero_points: int, height: int) -> Callable[[PackedProduct], None]:
    """The nibbles of a word are in their order, from the lowest up."""
    width, vectors = Site.target.lanes * Site.target.panel_vectors, Site.target.panel_vectors

    def with_step(sums: Tile, sources: Tile, panel: Tile, scales: Tile) -> Tile:
        if has_zero_points:  # there is one block then, so they lie just before its scales
            panel = panel - load(scales - 4 * width, "f32", vectors)
        return stacked([fma(read(at, "f32"), panel, row) for at, row in zip(sources, sums, strict=True)])

    def by_elements(sums: Tile, sources: Tile, weights: Tile, scales: Tile) -> Tile:
        return with_step(sums, sources, load_floats(weights, kind, vectors), scales)

    def by_nibbles(sums: Tile, sources: Tile, weights: Tile, scales: Tile) -> Tile:
        for number in range(NIBBLE_STEP):
            nibbles = load(weights, "i32", vectors) << 28 - 4 * number >> 28
            sums = with_step(sums, sources + 4 * number, cast("sitofp", nibbles, F32), scales)
        return sums

    if kind == "i4":
        return _walker(_Method(4 * NIBBLE_STEP, 4 * width, by_nibbles, "f32"), height)
    return _walker(_Method(4, KIND_BYTES[kind] * width, by_elements, "f32"), height)
