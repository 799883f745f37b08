"""Products with constant weights: convolutions, and fully connected layers as 1x1 ones."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from lite.compiler.values import KIND_BYTES, ceil_div, rounded_up
from lite.delegates.numba.calls.quantizing import QUANTIZED_ROW_HEADER
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.emit import narrow
from lite.delegates.numba.emit.layer import LayerRows, by_image, source_rows
from lite.delegates.numba.emit.panels import panel_widths
from lite.delegates.numba.emit.primitive import Extent, emits
from lite.delegates.numba.emit.product_layout import PanelCall, ProductLayout, weights_kind
from lite.delegates.numba.emit.quantizing import header_of, headers_read
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.ops import Product
from lite.delegates.numba.target import Target
from lite.schema import Array

_WHOLE_TILES = 24
"""Pixels that fill tiles of every height."""
_FIRST_RUN = Packed.copy_of(np.zeros(1, np.int64))


@emits(Product)
class ConvolutionRows(LayerRows):
    op: Product

    def __init__(self, op: Product, target: Target) -> None:
        (channels, taps_y, taps_x, depth), (images, height, width, _) = op.weights.shape, op.output.shape
        self._is_pointwise = op.is_pointwise
        self._is_line = height == op.image_shape[1] == 1 and not op.phases
        """With either, the primitive's rows are the pixels, unless it is planar."""
        widths, taps = panel_widths(channels // op.groups, op.source.kind, target), taps_y * taps_x * depth
        self._pixels, self._per_image, itemsize = images * height * width, height * width, op.source.itemsize
        cycles = self._pixels * op.groups * sum(widths) * (taps * itemsize / 4 + 4) * target.lanes / 16
        cycles *= narrow.share_of_time(op, target)
        by_pixel = self._is_line or (self._is_pointwise and not op.phases)
        super().__init__(op, self._pixels if by_pixel else images * height, cycles)
        self.weight_bytes = channels * taps * KIND_BYTES[weights_kind(op)]
        self.column_shares = [1] * op.groups if op.groups > 1 else widths
        self.has_own_inputs, self.writes_rings = op.groups > 1, op.phases > 0
        self._row_pixels = self._pixels // self.rows
        self._source_step, self._output_step = depth * op.groups * itemsize, channels * op.output.itemsize
        self._image_bytes = op.source.nbytes // images
        self._calls: list[PanelCall] = []
        self._run_offsets = self._pixel_offsets = 0

    def reads(self, start: int, stop: int) -> list[Extent]:
        if self._is_pointwise:
            row_bytes = self.op.source.nbytes // self.rows
            extents = self._with_residual((start * row_bytes, stop * row_bytes), start, stop)
        elif self._is_line:
            first, end = source_rows(self.op.horizontal, self.op.image_shape[2], self._per_image, start, stop)
            extents = self._with_residual((first * self._source_step, end * self._source_step), start, stop)
        else:
            extents = super().reads(start, stop)
        return [*extents, headers_read(self.op.ranges, start, stop, self.rows)] if self.op.ranges else extents

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        if not self._calls:
            self._calls = self._layout(code).calls(self.op, code)
        is_read_once = len(self.column_shares) == 1 or self.op.groups > 1 == len(self._layout(code).widths)
        spans = self._spans(code, start * self._row_pixels, stop * self._row_pixels, is_read_once)
        self._emit(code, spans, self._calls)

    def emit_columns(self, code: Emitter, first: int, end: int) -> None:
        layout = self._layout(code)
        is_read_once = len(layout.widths) == 1 if self.op.groups > 1 else end - first == 1
        spans = self._spans(code, 0, self._pixels, is_read_once)
        self._emit(code, spans, layout.calls(self.op, code, (first, end)))

    def _layout(self, code: Emitter) -> ProductLayout:
        op = self.op
        if ProductLayout not in op.notes:
            op.notes[ProductLayout] = ProductLayout(op, code)
        layout: ProductLayout = op.notes[ProductLayout]
        if not self._run_offsets:
            code.keep(layout.weights)
            code.keep(layout.channels)
            self._run_offsets = _FIRST_RUN.address
            runs = (0,) if self._is_pointwise else self._make_offsets(code, op.joined_taps)
            if sums := layout.long_sums:
                self._run_offsets = code.table((sums, runs), lambda: sums.stretches(runs))
        return layout

    def _planar_offsets(self, code: Emitter, ring: int | None) -> int:
        """For as many rows as one call can touch, from any row of a ring."""
        width, phases, row_bytes = self._row_pixels, self.op.phases, self.row_bytes
        rows = 2 * ring if ring else min(self.rows, self._block(code) // width + 2)

        def offsets() -> Array:
            places = np.arange(width)
            if phases > 1:
                places = np.argsort(np.argsort(places % phases, kind="stable"))
            return np.add.outer(
                np.arange(rows) % (ring or rows) * row_bytes, places * (4 * code.target.lanes)
            )

        return code.table(("planar", rows, ring, row_bytes, width, phases), offsets)

    def _make_offsets(self, code: Emitter, joined: int) -> tuple[int, ...]:
        """It returns those of the runs."""
        (images, height, width, _), (_, taps_y, taps_x, _) = self.output.shape, self.op.weights.shape
        down, across, pixel_bytes = self.op.vertical, self.op.horizontal, self._source_step
        row_bytes = self.op.image_shape[2] * pixel_bytes
        runs = tuple(
            y * down.dilation * row_bytes + x * across.dilation * pixel_bytes
            for y in range(taps_y)
            for x in range(0, taps_x, joined)
        )
        self._run_offsets = code.table(("runs", runs), lambda: np.array(runs, np.int64))
        grid = (
            (images, self._image_bytes),
            (height, down.stride * row_bytes),
            (width, across.stride * pixel_bytes),
        )
        self._pixel_offsets = code.table(
            ("pixels", grid),
            lambda: functools.reduce(np.add.outer, [np.arange(n) * step for n, step in grid]),
        )
        return runs

    def _block(self, code: Emitter) -> int:
        """Every panel goes over the pixels again, so a call takes as many as stay in the cache."""
        pixel_bytes = (self._image_bytes // self._per_image + self._output_step) // self.op.groups
        return rounded_up(max(code.cache_bytes // 3 // max(pixel_bytes, 1), 4 * _WHOLE_TILES), _WHOLE_TILES)

    def _spans(self, code: Emitter, start: int, stop: int, is_read_once: bool) -> list[Extent]:
        op, per_image = self.op, self._per_image
        spans = [(start, stop)]
        if op.ranges:  # one call sees one image's scale
            spans = [(n * per_image + a, n * per_image + b) for n, a, b in by_image(start, stop, per_image)]
        if (is_read_once and not op.phases) or stop - start <= (block := self._block(code)):
            return spans
        blocks: list[Extent] = []
        for begin, end in spans:
            size = rounded_up(ceil_div(end - begin, ceil_div(end - begin, block)), _WHOLE_TILES)
            blocks += itertools.pairwise([*range(begin, end, size), end])
        return blocks

    def _emit(self, code: Emitter, spans: list[Extent], calls: list[PanelCall]) -> None:
        op, planes = self.op, (0, 0)
        sources, outputs = code.address(op.source), code.address(op.output)
        residuals = code.address(op.epilogue.residual) if op.epilogue.residual else 0
        is_large = self._pixels * self._output_step > code.cache_bytes and not op.phases
        is_far = is_large and (bool(residuals) or op.output.buffer not in code.windows)
        channel_bytes = 4 * self._row_pixels if op.phases else op.output.itemsize
        ring = code.rings.get(op.output.buffer)
        places = self._planar_offsets(code, ring) if op.phases else 0
        for first, end in spans:
            source, source_step, offsets, row_scales, scales_step = self._reading(code, sources, first)
            pixels, place = end - first, first * self._output_step
            if op.phases:
                row, column = divmod(first, self._row_pixels)
                place, entry = (
                    (0, first % (ring * self._row_pixels)) if ring else (row * self.row_bytes, column)
                )
                planes = (places + 8 * entry, channel_bytes * code.target.lanes)
            for pattern, source_offset, first_channel, step_bytes, tile_rows, twin in calls:
                tiles, offset = ceil_div(pixels, tile_rows), place + first_channel * channel_bytes
                prefetch_step = min(ceil_div(step_bytes, tiles), 64)
                reading = (pixels, source + source_offset, source_step, offsets, self._run_offsets)
                written, added = outputs + offset, residuals and residuals + offset
                call = pattern.encoded(
                    *reading, written, added, row_scales, scales_step, prefetch_step, is_far, 0, 0, *planes
                )
                if twin:
                    twin.emit(code, call, reading, (row_scales, scales_step), written, added, is_far, planes)
                else:
                    code.calls += call

    def _reading(self, code: Emitter, source: int, first: int) -> tuple[int, int, int, int, int]:
        """From that pixel on: a `Matmul`'s source, its step, its offsets, the rows' scales and their step."""
        step, row_scales, scales_step = self._source_step, 0, 0
        if self.op.ranges:
            row_scales = header_of(code, self.op.ranges, first // self._per_image)
        elif self.op.on_the_fly:
            step = scales_step = self._image_bytes
            row_scales, source = source + first * step, source + QUANTIZED_ROW_HEADER
        if self._pixel_offsets:
            return source, step, self._pixel_offsets + 8 * first, row_scales, scales_step
        return source + first * step, step, 0, row_scales, scales_step
