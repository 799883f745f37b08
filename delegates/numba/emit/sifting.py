"""Calling an 8-bit product in the way that has 16-bit sums, if a run finds few enough outliers."""

from __future__ import annotations

import itertools
import math

import numpy as np

from lite.compiler.values import ceil_div, rounded_up
from lite.delegates.numba.calls.declaration import Variant, bytes_of
from lite.delegates.numba.calls.products import MATMUL_VARYING, Matmul
from lite.delegates.numba.calls.sifting import (
    GRACE_PIXELS,
    GROUP_BYTES,
    HIGHEST_UNSIGNED_ZERO,
    LONGEST_GROUP,
    SIFT,
    SIFT_VARYING,
    SIFT_WIDTH,
    SIFTED_MATMUL,
    SIFTED_TILE_ROWS,
    Findings,
    Outlier,
    Sift,
)
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.emitter import Emitter, Pattern
from lite.delegates.numba.target import Target
from lite.schema import Array

FEWEST_PIXELS = 12
"""With fewer, laying the panels out anew takes longer than it saves."""
_DEEPEST = 1 << 20
"""Offsets in a panel must fit 32 bits."""

# Rough cycles for one pixel. Here a panel is two vectors wide, and a step is a pair of values times one.
_PLAIN_STEP = 1.35
_SIFTED_STEP = {4: 0.78, 2: 0.88, 1: 1.15}
"""By the words of a group."""
_SIFTING_A_PAIR, _SIFTING_A_PIXEL = 0.6, 20
_STARTING_A_PANEL = 3
"""More than in the plain kernel, whose tiles are higher."""
_LISTING_AN_OUTLIER, _MENDING_A_PANEL = 12, 3
_LEAST_GAIN = 0.2
"""Without outliers, as a share of the plain kernel's time."""


def _affordable(pairs: int, panels: int) -> dict[int, float]:
    """By the words of a group: the outliers in a pixel at which the next best way is as quick."""
    cycles = {words: step * pairs * panels for words, step in _SIFTED_STEP.items()}
    plain = _PLAIN_STEP * pairs * panels - _overhead(pairs, panels)
    # A shorter group has some outliers too.
    next_best = {words: min(1.03 * cycles.get(words // 2, plain), plain) for words in cycles}
    return {
        words: (next_best[words] - cycles[words]) / (_LISTING_AN_OUTLIER + _MENDING_A_PANEL * panels)
        for words in cycles
    }


def _overhead(pairs: int, panels: int) -> float:
    return _SIFTING_A_PAIR * pairs + _SIFTING_A_PIXEL + _STARTING_A_PANEL * panels


def _pays(pairs: int, panels: int, zero_point: int) -> bool:
    """Values of both signs take longer to sift, and seldom allow the longest groups."""
    is_signed = zero_point > HIGHEST_UNSIGNED_ZERO
    step = _SIFTED_STEP[LONGEST_GROUP >> is_signed]
    sifted = step * pairs * panels + _overhead(pairs, panels) + _SIFTING_A_PAIR * pairs * is_signed
    return sifted < (1 - _LEAST_GAIN) * _PLAIN_STEP * pairs * panels


def has_twin(variant: Variant, product: Matmul, zero_point: int, target: Target) -> bool:
    """Whether there is a kernel for a sifted source for this call."""
    source_kind, _, output_kind, vectors = variant
    run_values = product.run_bytes // 2
    return (
        target.sifts
        and (source_kind, vectors) == ("i16", target.panel_vectors)
        and (output_kind,) in SIFTED_MATMUL.variants(target)
        and product.runs * run_values < _DEEPEST
        and _pays(product.runs * run_values // 2, product.panels * target.panel_vectors // 2, zero_point)
        and (product.runs == 1 or run_values % GROUP_BYTES == 0)
    )


class Sifting:
    """The calls that stand beside a plain one. Tables and kernels wait for enough pixels."""

    def __init__(
        self, variant: Variant, product: Matmul, weights: Array, sums: Array, zero_point: int, target: Target
    ) -> None:
        """`weights` has the call's panels, as [panel, run, step, channel, 2], and `sums` their channels."""
        self._output_kind, self._product, self._zero_point = variant[2], product, zero_point
        self._weights, self._sums = weights, sums
        self._pairs = product.runs * product.run_bytes // 4
        self._line = 4 * weights.shape[3]
        self._row_step = rounded_up(2 * self._pairs + SIFT_WIDTH, SIFT_WIDTH)
        affordable = _affordable(self._pairs, product.panels * target.panel_vectors // 2)
        self._affordable = [math.floor(256 * affordable.get(words, 0)) for words in range(LONGEST_GROUP + 1)]
        self._patterns: tuple[Pattern, Pattern] | None = None
        self._tables: list[Packed] = []

    def emit(
        self,
        code: Emitter,
        plain: bytes,
        reading: tuple[int, ...],
        scales: tuple[int, int],
        output: int,
        residual: int,
        is_far: bool,
        planes: tuple[int, int],
    ) -> None:
        pixels = reading[0]
        if pixels < FEWEST_PIXELS:
            code.calls += plain
            return
        sift, product = self._patterns = self._patterns or self._prepared(code)
        for table in self._tables:
            code.keep(table)
        # A sift gives up at the end of a row, and always writes one note more than it keeps.
        outliers = max(self._affordable) * (pixels + GRACE_PIXELS) // 256 + self._pairs + 1
        sizes = (
            bytes_of(Findings) + outliers * bytes_of(Outlier),
            pixels * self._row_step,
            (SIFTED_TILE_ROWS + pixels) * self._line,
            self._row_step // 4 * self._line,
        )
        starts = list(itertools.accumulate((rounded_up(size, 64) for size in sizes), initial=0))
        workspace = code.workspace(starts.pop())
        findings, rows, sums, panel = (workspace + start for start in starts)
        turns = ceil_div(pixels, SIFTED_TILE_ROWS) * ceil_div(2 * self._pairs, GROUP_BYTES)
        prefetch_step = min(ceil_div(self._product.weights_panel_step, turns), 64)
        sifted = product.encoded(
            pixels,
            rows,
            self._row_step,
            0,
            0,
            output,
            residual,
            *scales,
            prefetch_step,
            is_far,
            findings,
            sums + SIFTED_TILE_ROWS * self._line,
            *planes,
        )
        code.calls += sift.encoded(*reading, *scales, findings, rows, panel, *code.nested(sifted, plain))

    def _prepared(self, code: Emitter) -> tuple[Pattern, Pattern]:
        lowest, highest = (_by_value(self._weights, extreme) for extreme in (np.minimum, np.maximum))
        if_unsigned, if_signed = int(np.clip(0, -128 - lowest.min(), 127 - highest.max())), -int(lowest.min())
        # No real value's peak is 0, which marks the end of a run.
        magnitudes = np.maximum(np.maximum(highest + if_unsigned, -lowest - if_unsigned), 1)
        peaks = np.stack([-magnitudes, np.maximum(highest + if_signed, 1)]).astype(np.uint8)
        self._tables = peak_table, sums, affordable = [
            Packed.copy_of(table)
            for table in (
                np.pad(peaks, ((0, 0), (0, 0), (0, -peaks.shape[2] % SIFT_WIDTH))),
                np.pad(self._sums.astype(np.int32), (0, code.target.lanes)),
                np.array(self._affordable, np.int64),
            )
        ]
        arguments = Sift(
            runs=self._product.runs,
            run_bytes=self._product.run_bytes,
            weights_step=self._product.weights_step,
            row_step=self._row_step,
            zero_point=self._zero_point,
            peaks=peak_table.address,
            shift_if_unsigned=if_unsigned,
            shift_if_signed=if_signed,
            weight_sums=sums.address,
            affordable=affordable.address,
        )
        return (
            code.pattern(SIFT, (), arguments, SIFT_VARYING),
            code.pattern(SIFTED_MATMUL, (self._output_kind,), self._product, MATMUL_VARYING),
        )


def _by_value(weights: Array, extreme: np.ufunc) -> Array:
    """As [run, value]: of the weights that each meets."""
    across_panels = np.ascontiguousarray(np.moveaxis(extreme.reduce(weights), 2, 0))
    return np.asarray(extreme.reduce(across_panels), np.int32).reshape(weights.shape[1], -1)
