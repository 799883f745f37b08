"""Depthwise convolution by sliding along rows."""

from __future__ import annotations

import numpy as np

from lite.compiler.ops.layers import requantization_scales
from lite.compiler.values import ceil_div
from lite.delegates.numba.calls.images import SLIDING, SLIDING_VARYING, Sliding
from lite.delegates.numba.constants import Packed, shared
from lite.delegates.numba.emit.layer import LayerRows, by_image
from lite.delegates.numba.emit.primitive import emits
from lite.delegates.numba.emitter import Emitter, Pattern
from lite.delegates.numba.ops import SlidingDepthwise, sliding_variant
from lite.delegates.numba.target import Target


@emits(SlidingDepthwise)
class SlidingRows(LayerRows):
    op: SlidingDepthwise

    def __init__(self, op: SlidingDepthwise, target: Target) -> None:
        images, height, _, _ = op.output.shape
        super().__init__(op, images * height, op.output.size * (op.vertical.size**2 + 2) / 16)
        self.reads_rings = op.is_planar and op.vertical.dilation == 1

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        op, vector_bytes, (_, stride, dilation, above) = self.op, 4 * code.target.lanes, self.op.vertical
        (_, height, width, channels), output_height = op.source.shape, op.output.shape[1]
        if (key := (Sliding, op.output.kind, stride, dilation, op.is_planar)) not in op.notes:
            op.notes[key] = _pattern(op, code)
        pattern, blocks = op.notes[key]
        code.keep(blocks)
        pixel_bytes = _pixel_bytes(op, code.target)
        nbytes = pixel_bytes << width.bit_length()  # so that few shapes need a row of their own
        zeros = code.noted_table(op, f"zeros {nbytes}", lambda: np.zeros(nbytes, np.uint8))
        sources, outputs, row_bytes = code.address(op.source), code.address(op.output), 4 * width * channels
        steps = (
            dilation * row_bytes,
            4 * width if op.is_planar else 4,
            dilation * self.row_bytes,
            zeros,
        )
        across, ring = self._phases_across(vector_bytes), code.rings.get(op.source.buffer)
        for image, first, end in by_image(start, stop, output_height):
            for row in range(first, min(first + dilation, end)):
                top, phase = divmod(row * stride - above, dilation)
                origin = image * height + phase
                if ring:  # its rows are counted from the lap in which the first window begins
                    origin -= (origin + max(top, 0)) // ring * ring
                source, wrap = sources + origin * row_bytes, (ring - origin, ring) if ring else (0, 0)
                output = outputs + (image * output_height + row) * self.row_bytes
                inputs, rows = ceil_div(height - phase, dilation), ceil_div(end - row, dilation)
                for source_offset, own_width, left, output_offset, columns in across:
                    reading = (source + source_offset, inputs, own_width, top, left, *wrap)
                    code.calls += pattern.encoded(*reading, output + output_offset, rows, columns, *steps)

    def _phases_across(self, vector_bytes: int) -> list[tuple[int, int, int, int, int]]:
        """For each: its offset, width and `left` in the source, then its offset and width in the output."""
        op, (_, _, dilation, before), phases = self.op, self.op.horizontal, []
        width, (_, _, columns, channels) = op.source.shape[2], op.output.shape
        for column in range(min(dilation, columns)):
            left, phase = divmod(column - before, dilation)
            source = (
                _phase_start(width, dilation, phase) * vector_bytes,
                ceil_div(width - phase, dilation),
                left,
            )
            phases.append(
                (*source, column * channels * op.output.itemsize, ceil_div(columns - column, dilation))
            )
        return phases


def _pixel_bytes(op: SlidingDepthwise, target: Target) -> int:
    return 4 * (target.lanes if op.is_planar else op.source.shape[3])


def _phase_start(width: int, phases: int, phase: int) -> int:
    """How many of a row's pixels have a smaller remainder."""
    return width // phases * phase + min(phase, width % phases)


def _pattern(op: SlidingDepthwise, code: Emitter) -> tuple[Pattern, Packed]:
    (low, high), blocks = op.epilogue.bounds, _blocks(op, code.target.lanes)
    arguments = Sliding(
        channels=op.output.shape[3],
        source_step=_pixel_bytes(op, code.target),
        output_step=op.horizontal.dilation * op.output.shape[3] * op.output.itemsize,
        weights=blocks.address,
        low=low,
        high=high,
        zero_point=op.output.zero_point,
    )
    return code.pattern(SLIDING, sliding_variant(op), arguments, SLIDING_VARYING), blocks


def _blocks(op: SlidingDepthwise, lanes: int) -> Packed:
    header = np.zeros((2, op.output.shape[3]), np.float32)
    header[0] = 0 if op.epilogue.bias is None else op.epilogue.bias
    if op.weights.scales is not None:
        header[1] = requantization_scales(op.source, op.weights.scales, op.output)

    def pack() -> Packed:
        rows = np.concatenate([header, op.weights.load().reshape(op.vertical.size**2, -1)], dtype=np.float32)
        firsts = np.minimum(np.arange(0, rows.shape[1], lanes), rows.shape[1] - lanes)
        return Packed.copy_of(rows[:, firsts[:, None] + np.arange(lanes)].swapaxes(0, 1))

    return shared(op.weights.key, ("sliding", lanes, header.tobytes()), pack)
