"""Setting aside the values of a product's source that could overflow 16-bit sums. See `calls.sifting`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir

from lite.delegates.numba.calls.declaration import bytes_of, offsets_in
from lite.delegates.numba.calls.sifting import (
    GRACE_PIXELS,
    HIGHEST_UNSIGNED_ZERO,
    LONGEST_GROUP,
    SIFT_WIDTH,
    Findings,
    Outlier,
    RowEnd,
    Sift,
)
from lite.delegates.numba.native.arithmetic import (
    ROUNDER,
    across_lanes,
    clamp,
    count_ones,
    maximum,
    minimum,
    select,
    trailing_zeros,
)
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load_as, read, store, write
from lite.delegates.numba.native.product_ends import offset_of
from lite.delegates.numba.native.short_sums import LOWEST_SHORT, pair_products, widened_sums
from lite.delegates.numba.native.threads import run_calls
from lite.delegates.numba.native.tile import (
    I8,
    I16,
    I32,
    I64,
    Site,
    Tile,
    as_int,
    as_tile,
    cast,
    choose,
    constant,
    lanewise,
    looped,
    reinterpreted,
    shuffle,
    single,
    when,
)

_FINDINGS, _OUTLIER, _ROW_END = offsets_in(Findings), offsets_in(Outlier), offsets_in(RowEnd)
_FINDINGS_BYTES, _OUTLIER_BYTES, _ROW_END_BYTES = map(bytes_of, (Findings, Outlier, RowEnd))
_PAIRS = SIFT_WIDTH // 2
_BYTES, _SHORTS = ir.VectorType(I8, SIFT_WIDTH), ir.VectorType(I16, _PAIRS)
_MASK, _PIXEL_BITS = (1 << _PAIRS) - 1, 24
_STEP_SHIFT = _PAIRS + _PIXEL_BITS
"""A note's first word has, from the lowest bits up, a mask of outliers, their pixel, and the step of the
mask's first pair. Its second has that pair's address."""
_Progress: TypeAlias = tuple[Any, ...]


@macro
def _zero_point(a: Sift, pixel: int) -> int:
    def own() -> int:
        zero_point = read(a.row_scales + pixel * a.row_scales_step + 4, "f32")
        return as_int(cast("zext", cast("bitcast", zero_point + ROUNDER, I32), I64) & 255)

    return choose(a.row_scales > 0, own, a.zero_point)


def _narrowed(source: int, peaks: int, centre: int, is_signed: bool) -> Tile:
    """As bytes less the centre, which saturate. Past the end of a run they are 0."""
    values = load_as(source, ir.VectorType(I16, SIFT_WIDTH))
    values = clamp(values - cast("trunc", centre, I16), -128, 127) if is_signed else clamp(values, 0, 255)
    return select(load_as(peaks, _BYTES) == 0, 0, cast("trunc", values, I8))


def _plus_earlier(bounds: Tile, words: int, group_words: int) -> Tile:
    """One round of a running sum: so many words add the one before them, if that is in their group."""
    lanes = [
        2 * (lane // 2 // words * words - 1) + lane % 2 if lane // 2 & words else _PAIRS
        for lane in range(_PAIRS)
    ]
    earlier = single(shuffle(bounds.only, constant(_SHORTS, 0), lanes))
    return lanewise("llvm.sadd.sat", bounds, earlier & cast("sext", as_tile(group_words) > words, I16))


def _overflows(bounds: Tile, group_words: int) -> Tile:
    """From the most that each pair can add, negated: those that overflow alone, or after the ones before."""
    alone = bounds == LOWEST_SHORT
    totals = _plus_earlier(_plus_earlier(select(alone, 0, bounds), 1, group_words), 2, group_words)
    return alone | (totals == LOWEST_SHORT)


def _outliers(values: Tile, peaks: int, group_words: int, is_signed: bool) -> Tile:
    """All ones in the pairs to set aside."""
    if is_signed:
        rising, falling = (
            _overflows(pair_products(load_as(peaks, _BYTES), part), group_words)
            for part in (-maximum(values, 0), minimum(values, 0))
        )
        has_saturated = cast("sext", (values == 127) | (values == -128), I8)
        is_outlier = rising | falling | (reinterpreted(has_saturated, _SHORTS) != 0)
    else:
        is_outlier = _overflows(pair_products(values, load_as(peaks, _BYTES)), group_words)
    return cast("sext", is_outlier & (reinterpreted(values, _SHORTS) != 0), I16)


def _without(values: Tile, outliers: Tile) -> Tile:
    return values & reinterpreted(outliers ^ -1, _BYTES)


def _as_mask(outliers: Tile) -> int:
    return as_int(cast("zext", reinterpreted(outliers < 0, ir.IntType(_PAIRS)), I64))


def _no_totals() -> Tile:
    return single(constant(ir.VectorType(I32, _PAIRS // 2), 0))


def _added(totals: Tile, values: Tile, is_signed: bool) -> Tile:
    ones = single(constant(_BYTES, 1))
    return totals + widened_sums(pair_products(ones, values) if is_signed else pair_products(values, ones))


def _total(totals: Tile) -> int:
    return as_int(cast("sext", across_lanes("sum", totals), I64))


@macro
def _centred_pair(source: int, centre: int) -> int:
    pair = load_as(source, ir.VectorType(I16, 2)) - cast("trunc", centre, I16)
    return as_int(cast("zext", reinterpreted(pair, I32), I64))


@macro
def _scan(a: Sift, is_signed: bool, shift: int, first_peak: int, group_words: int) -> int:
    """Note the stretches with outliers, without a branch. It gives the end of the notes, or 0."""
    run_values, affordable = a.run_bytes >> 1, read(a.affordable + 8 * group_words)

    def of_pixel(state: tuple[int, int, int]) -> tuple[tuple[int, int, int], bool]:
        pixel, note, found = state
        centre, row = _zero_point(a, pixel) if is_signed else 0, a.rows + pixel * a.row_step
        window = a.source + offset_of(a.pixel_offsets, a.source_step, pixel)

        def of_stretch(end: int, state: _Progress) -> tuple[_Progress, bool]:
            source, at, peaks, totals, note, found = state
            values = _narrowed(source, peaks, centre, is_signed)
            outliers = _outliers(values, peaks, group_words, is_signed)
            rest, mask = _without(values, outliers), _as_mask(outliers)
            store(row + at, rest)
            write(note, at >> 1 << _STEP_SHIFT | pixel << _PAIRS | mask)
            write(note + 8, source)
            counts = select(mask != 0, note + _OUTLIER_BYTES, note), found + count_ones(mask)
            places = source + 2 * SIFT_WIDTH, at + SIFT_WIDTH, peaks + SIFT_WIDTH
            return (*places, _added(totals, rest, is_signed), *counts), at + SIFT_WIDTH >= end

        def of_run(state: _Progress) -> tuple[_Progress, bool]:
            run = state[0]
            start = (window + read(a.run_offsets + 8 * run), run * run_values, *state[1:])
            done = looped(start, partial(of_stretch, (run + 1) * run_values))
            return (run + 1, *done[2:]), run + 1 == a.runs

        *_, totals, note, found = looped((0, first_peak, _no_totals(), note, found), of_run)
        with when(is_signed or shift != 0):
            write(row + a.row_step - _ROW_END_BYTES + _ROW_END.centre, centre)
            write(row + a.row_step - _ROW_END_BYTES + _ROW_END.correction, -shift * _total(totals))
        gives_up = found << 8 > affordable * (pixel + 1 + GRACE_PIXELS)
        return (pixel + 1, select(gives_up, 0, note), found), gives_up | (pixel + 1 == a.pixels)

    return looped((0, a.findings + _FINDINGS_BYTES, 0), of_pixel)[1]


def sift() -> Callable[[Sift], None]:
    line = 4 * Site.target.lanes * Site.target.panel_vectors

    def kernel(a: Sift) -> None:
        first_outlier, run_values = a.findings + _FINDINGS_BYTES, a.run_bytes >> 1
        row_end = a.rows + a.row_step - _ROW_END_BYTES

        is_signed = _zero_point(a, 0) > HIGHEST_UNSIGNED_ZERO
        shift = a.shift_if_signed if is_signed else a.shift_if_unsigned
        group_words, end = 2 * LONGEST_GROUP, 0
        while end == 0 and group_words > 1:
            group_words >>= 1
            if is_signed:
                peaks = a.peaks + a.runs * (run_values + SIFT_WIDTH - 1 & -SIFT_WIDTH)
                end = _scan(a, True, shift, peaks, group_words)
            else:
                end = _scan(a, False, shift, a.peaks, group_words)

        # Each note becomes its first outlier, and goes to the end of the queue if it has more.
        outlier = first_outlier
        while outlier < end:
            note, source = read(outlier), read(outlier + 8)
            pixel, pair, remaining = (
                note >> _PAIRS & (1 << _PIXEL_BITS) - 1,
                trailing_zeros(note),
                note & note - 1,
            )
            write(end, remaining)
            write(end + 8, source)
            end += _OUTLIER_BYTES * (remaining & _MASK != 0)
            centre = read(row_end + pixel * a.row_step + _ROW_END.centre) if is_signed else 0
            write(
                outlier + _OUTLIER.places,
                ((note >> _STEP_SHIFT) + pair) * a.weights_step << 32 | pixel * line,
            )
            write(outlier + _OUTLIER.pair, _centred_pair(source + 4 * pair, centre))
            outlier += _OUTLIER_BYTES

        write(outlier + _OUTLIER.places, 0)
        write(outlier + _OUTLIER.pair, 0)
        write(a.findings + _FINDINGS.is_signed, 1 if is_signed else 0)
        write(a.findings + _FINDINGS.group_words, group_words)
        write(a.findings + _FINDINGS.outliers, (end - first_outlier) // _OUTLIER_BYTES + 1 & -2)
        write(a.findings + _FINDINGS.shift, shift)
        write(a.findings + _FINDINGS.weight_sums, a.weight_sums)
        write(a.findings + _FINDINGS.panel, a.panel)
        run_calls(a.sifted if end else a.plain, a.plain if end else a.end)

    return kernel
