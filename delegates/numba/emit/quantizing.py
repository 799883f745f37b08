"""Quantizing floats during a run."""

from __future__ import annotations

from lite.compiler.ops.layers import Axis
from lite.compiler.values import Value, ceil_div
from lite.delegates.numba.calls import quantizing as calls
from lite.delegates.numba.emit.layer import by_image, source_rows
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emit.rows import Rowwise
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.ops import Extremes, QuantizeImage, QuantizeRows
from lite.delegates.numba.target import Target


@emits(QuantizeRows)
class QuantizedRows(Rowwise):
    op: QuantizeRows

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        heights = (4, 1) if stop - start >= 4 else (1, 4)
        variants = [(self.op.symmetry, self.output.kind, height) for height in heights]
        arguments = calls.QuantizeRows(*self._matrix(code, start, stop), self.row_bytes)
        code.call(calls.QUANTIZE_ROWS, code.any_of(calls.QUANTIZE_ROWS, variants), arguments)


@emits(Extremes)
class ExtremeRows(Rowwise):
    op: Extremes
    effort = 0.25

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        code.call(calls.EXTREMES, (), calls.Extremes(*self._matrix(code, start, stop)))


@emits(QuantizeImage)
class QuantizedImageRows(Primitive):
    """A row is a row of one padded image."""

    op: QuantizeImage

    def __init__(self, op: QuantizeImage, target: Target) -> None:
        images, height, _, _ = op.output.shape
        super().__init__(op, images * height, 2 * op.output.size / target.lanes)

    def reads(self, start: int, stop: int) -> list[Extent]:
        op, (_, height, width, channels) = self.op, self.op.source.shape
        first, end = source_rows(Axis(before=op.top), height, op.output.shape[1], start, stop)
        row_bytes = 4 * width * channels
        return [(first * row_bytes, end * row_bytes), headers_read(op.ranges, start, stop, self.rows)]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        op, (_, height, width, channels) = self.op, self.op.source.shape
        _, padded_height, padded_width, _ = op.output.shape
        for image, first, end in by_image(start, stop, padded_height):
            arguments = calls.QuantizeImage(
                source=code.address(op.source) + 4 * image * height * width * channels,
                height=height,
                top=first - op.top,
                output=code.address(op.output) + self.row_start(image * padded_height + first),
                output_rows=end - first,
                header=header_of(code, op.ranges, image),
                before=op.left * channels,
                columns=width * channels,
                after=(padded_width - op.left - width) * channels,
            )
            code.call(calls.QUANTIZE_IMAGE, (op.output.kind,), arguments)


def header_of(code: Emitter, ranges: Value, image: int) -> int:
    return code.address(ranges) + image * (ranges.nbytes // ranges.shape[0])


def headers_read(ranges: Value, start: int, stop: int, rows: int) -> Extent:
    """By a range of the `rows` of all images."""
    own_rows, own_bytes = rows // ranges.shape[0], ranges.nbytes // ranges.shape[0]
    return start // own_rows * own_bytes, ceil_div(stop, own_rows) * own_bytes
