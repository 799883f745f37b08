"""Bilinear resizing."""

from __future__ import annotations

import numpy as np

from lite.compiler.ops.layers import Blend, Resize
from lite.compiler.values import ceil_div
from lite.delegates.numba.calls import images as calls
from lite.delegates.numba.calls.declaration import bytes_of
from lite.delegates.numba.emit.layer import by_image
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target
from lite.schema import Array


def _table(blend: Blend, step: int) -> Array:
    shares = blend.share.astype(np.float32).view(np.uint32)
    return np.stack([blend.below * step, blend.above * step, shares], 1, dtype=np.int64)


@emits(Resize)
class ResizeRows(Primitive):
    op: Resize

    def __init__(self, op: Resize, target: Target) -> None:
        images, height, width, channels = op.output.shape
        row_cycles = (
            3 * width * ceil_div(channels, target.lanes) + 2 * op.source.shape[2] * channels / target.lanes
        )
        super().__init__(op, images * height, images * height * row_cycles)
        self._source_row_bytes = op.source.shape[2] * channels * op.source.itemsize

    def reads(self, start: int, stop: int) -> list[Extent]:
        (first_image, first), (last_image, last) = (
            divmod(row, self.output.shape[1]) for row in (start, stop - 1)
        )
        height, row_bytes = self.op.source.shape[1], self._source_row_bytes
        top = first_image * height + int(self.op.vertical.below[first])
        return [(top * row_bytes, (last_image * height + int(self.op.vertical.above[last]) + 1) * row_bytes)]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        _, height, width, channels = self.output.shape
        rows = code.table((self, "rows"), lambda: _table(self.op.vertical, self._source_row_bytes))
        columns = code.table((self, "columns"), lambda: _table(self.op.horizontal, 4 * channels))
        source_width = self.op.source.shape[2]
        blended = code.workspace(4 * (source_width * channels + code.target.lanes))
        for image, first, end in by_image(start, stop, height):
            source = code.address(self.op.source) + image * self.op.source.shape[1] * self._source_row_bytes
            output = code.address(self.output) + self.row_start(image * height + first)
            arguments = calls.Resize(
                source,
                output,
                rows + bytes_of(calls.Neighbours) * first,
                end - first,
                columns,
                width,
                source_width,
                blended,
                channels,
                self.op.centre,
            )
            code.call(calls.RESIZE, (self.op.source.kind,), arguments)
