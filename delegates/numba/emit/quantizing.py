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
    """A row is a row of one padded image, or a pixel if that has only one."""

    op: QuantizeImage

    def __init__(self, op: QuantizeImage, target: Target) -> None:
        (images, rows, columns, channels), (_, height, width, _) = op.output.shape, op.source.shape
        top, left = op.top, op.left
        if rows == 1:
            rows, columns, height, width, top, left = columns, 1, width, 1, left, 0
        super().__init__(op, images * rows, 2 * op.output.size / target.lanes)
        self._own_rows, self._height, self._top = rows, height, top
        self._across = (left * channels, width * channels, (columns - left - width) * channels)
        """The values before those of the source's row, in it, and after it."""

    def reads(self, start: int, stop: int) -> list[Extent]:
        first, end = source_rows(Axis(before=self._top), self._height, self._own_rows, start, stop)
        row_bytes = 4 * self._across[1]
        return [(first * row_bytes, end * row_bytes), headers_read(self.op.ranges, start, stop, self.rows)]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        op, height, (before, columns, after) = self.op, self._height, self._across
        for image, first, end in by_image(start, stop, self._own_rows):
            source, top = code.address(op.source) + 4 * image * height * columns, first - self._top
            output = code.address(op.output) + self.row_start(image * self._own_rows + first)
            header, rows = header_of(code, op.ranges, image), end - first
            arguments = calls.QuantizeImage(source, height, top, output, rows, header, before, columns, after)
            if before == after == 0:  # rows may be very short, so they are done as one
                above, until = (min(max(row - top, 0), rows) for row in (0, height))
                counts = (above * columns, (until - above) * columns, (rows - until) * columns)
                arguments = calls.QuantizeImage(
                    source + 4 * max(top, 0) * columns, 1, 0, output, 1, header, *counts
                )
            code.call(calls.QUANTIZE_IMAGE, (op.output.kind,), arguments)


def header_of(code: Emitter, ranges: Value, image: int) -> int:
    return code.address(ranges) + image * (ranges.nbytes // ranges.shape[0])


def headers_read(ranges: Value, start: int, stop: int, rows: int) -> Extent:
    """By a range of the `rows` of all images."""
    own_rows, own_bytes = rows // ranges.shape[0], ranges.nbytes // ranges.shape[0]
    return start // own_rows * own_bytes, ceil_div(stop, own_rows) * own_bytes
