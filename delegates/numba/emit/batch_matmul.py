"""Products of two matrices that are both computed in the run."""

from __future__ import annotations

import numpy as np

from lite.compiler.ops.layers import BatchMatmul, IntegerMatmul
from lite.compiler.ops.strided import StridedMatmul
from lite.compiler.values import View, ceil_div, rounded_up
from lite.delegates.numba.calls.products import MATMUL, Matmul, in_best_form
from lite.delegates.numba.emit.layer import by_image, rows_read
from lite.delegates.numba.emit.long_sums import LongSums
from lite.delegates.numba.emit.panels import panel_widths, runs_of
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target

_CACHE_WAY_BYTES = 2048
"""Rows that lie a multiple of this apart fall into few sets of the nearest cache."""


def reads_in_place(op: StridedMatmul) -> bool:
    """Whether the kernel can, and should, take both operands as they lie."""
    (_, _, depth), (_, row_stride, stride) = op.left.shape, op.right.strides
    has_rows = (depth == 1 or op.left.strides[2] == 1) and (op.right.shape[2] == 1 or stride == 1)
    is_read_again = op.left.shape[1] > 8 and row_stride != op.right.shape[2]
    return has_rows and not (is_read_again and 4 * row_stride % _CACHE_WAY_BYTES == 0)


@emits(BatchMatmul)
@emits(StridedMatmul)
class BatchProduct(Primitive):
    """The rows of the second matrix serve as panels just as they are."""

    def __init__(self, op: BatchMatmul | IntegerMatmul | StridedMatmul, target: Target) -> None:
        self._left, self._right = (x if isinstance(x, View) else View.of(x) for x in (op.left, op.right))
        (batches, height, _), (_, steps, columns) = op.left.shape, op.right.shape
        cycles = (
            batches
            * height
            * steps
            * sum(panel_widths(columns, self._left.value.kind, target))
            * target.lanes
            / 16
        )
        super().__init__(op, batches * height, cycles)

    def reads(self, start: int, stop: int) -> list[Extent]:
        height, steps = self._left.shape[1], self._right.shape[1]
        matrices = rows_read(self._right, start // height * steps, ceil_div(stop, height) * steps)
        return [rows_read(self._left, start, stop), matrices]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        height = self._left.shape[1]
        whole = range(ceil_div(start, height), stop // height)
        if whole:
            self._emit(code, whole.start, len(whole), 0, height)
        for batch, first, end in by_image(start, stop, height):
            if batch not in whole:
                self._emit(code, batch, 1, first, end)

    def _emit(self, code: Emitter, batch: int, batches: int, first: int, end: int) -> None:
        (_, height, depth), columns, lanes = self._left.shape, self._right.shape[2], code.target.lanes
        size = max(columns, 2)  # they serve as the bias, and as the one 8-byte offset of a run
        zeros = code.table(("zeros", size), lambda: np.zeros(size, np.float32))
        (left, _, (left_batch, left_row, _), left_first) = self._left
        (right, _, (right_batch, right_row, _), right_first) = self._right
        left_start = left_first + batch * left_batch + first * left_row
        for panels in runs_of(panel_widths(columns, left.kind, code.target)):
            row, column = batch * height + first, panels.first * lanes
            arguments = Matmul(
                groups=batches,
                panels=panels.number,
                pixels=end - first,
                last_lanes=min(columns - (panels.end - 1) * lanes, lanes),
                source=code.address(left) + left.itemsize * left_start,
                source_step=left.itemsize * left_row,
                source_group_step=left.itemsize * left_batch,
                runs=1,
                run_offsets=zeros,
                run_bytes=rounded_up(left.itemsize * depth, 4),
                weights=code.address(right) + 4 * (right_first + batch * right_batch + column),
                weights_step=4 * right_row,
                weights_panel_step=4 * panels.vectors * lanes,
                weights_group_step=4 * right_batch,
                channels=zeros,
                output=code.address(self.output) + self.row_start(row) + column * self.output.itemsize,
                output_step=self.row_bytes,
                output_group_step=height * self.row_bytes,
            )
            self._call(code, panels.vectors, arguments)

    def _call(self, code: Emitter, vectors: int, arguments: Matmul) -> None:
        variant = in_best_form(("f32", "f32", "f32", vectors), arguments, code.target, is_matrix=True)
        code.call(MATMUL, variant, arguments)


@emits(IntegerMatmul)
class IntegerBatchProduct(BatchProduct):
    """Its second matrix has been staged by `PairRows`."""

    op: IntegerMatmul

    def _call(self, code: Emitter, vectors: int, arguments: Matmul) -> None:
        op, columns = self.op, rounded_up(self.output.shape[2], code.target.lanes)
        rows = np.array([0, op.multiplier, 0], np.float32)
        arguments = arguments._replace(
            channels=code.table((self, "channels"), lambda: rows.repeat(columns)),
            channels_row_step=4 * columns,
            low=op.bounds[0],
            high=op.bounds[1],
            zero_point=self.output.zero_point,
        )
        if self.output.kind == "i16":
            in_halves = 4 * op.right.shape[1] > arguments.run_bytes
            sums = LongSums(1, arguments.run_bytes, "i16", in_halves)
            stretches = code.once(sums, lambda: sums.stretches([0]))
            arguments = arguments._replace(
                runs=len(stretches),
                run_offsets=code.table((sums, "table"), lambda: stretches),
                is_long=sums.is_long(np.zeros(1)),
            )
        variant = ("i16", "i16", self.output.kind, vectors)
        code.call(MATMUL, in_best_form(variant, arguments, code.target, is_matrix=True), arguments)
