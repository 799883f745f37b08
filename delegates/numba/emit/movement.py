"""Copies and gathers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from lite.compiler.ops.movement import Copy, Gather, Piece
from lite.compiler.values import View, ceil_div, dense_strides
from lite.delegates.numba.calls import movement as calls
from lite.delegates.numba.calls.declaration import Family, Variant
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target
from lite.schema import Shape

_Loop: TypeAlias = tuple[int, int, int]
"""A count, then the strides in the source and in the output."""
_Kernel: TypeAlias = tuple[Family[calls.Copy], Variant]

_ENOUGH_ROWS = 16
_DTYPES = {
    "f32": np.float32,
    "u8": np.uint8,
    "i8": np.int8,
    "f16": np.float16,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}


@emits(Copy)
class CopyRows(Primitive):
    op: Copy

    def __init__(self, op: Copy, target: Target) -> None:
        rows, runs, shape = 1, 0, op.output.shape
        self._row_axes = 0
        """The leading axes whose positions are the rows."""
        while self._row_axes < len(shape) - 1 and rows < _ENOUGH_ROWS:
            rows, self._row_axes = rows * shape[self._row_axes], self._row_axes + 1
        for piece in op.pieces:
            loops, run = _loops(piece, shape)
            is_transposed = run == 1 and op.output.itemsize in calls.TRANSPOSED_SIZES
            runs += math.prod(count for count, _, _ in loops) // (
                calls.TRANSPOSE_SIDE if is_transposed else 1
            )
        super().__init__(op, rows, op.output.nbytes / (2 * target.lanes) + 3 * runs)

    def reads(self, start: int, stop: int) -> list[Extent]:
        extents = []
        for piece in self.op.pieces:
            if isinstance(piece.content, View):
                views = [
                    part.content for part in self._parts(piece, start, stop) if isinstance(part.content, View)
                ]
                ends = [view.extent for view in views] or [(0, 0)]
                extents.append((min(begin for begin, _ in ends), max(end for _, end in ends)))
        return extents

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        for piece in self.op.pieces:
            for part in self._parts(piece, start, stop):
                self._emit_piece(code, part)

    def _parts(self, piece: Piece, start: int, stop: int) -> Iterator[Piece]:
        """What lies in a range of rows."""
        if stop - start == self.rows:
            yield piece
            return
        *outer, height = self.output.shape[: self._row_axes]
        for block in range(start // height, ceil_div(stop, height)):
            position = [
                block // stride % side
                for side, stride in zip(outer, dense_strides(tuple(outer)), strict=True)
            ]
            wanted = [*((at, at + 1) for at in position), (start - block * height, stop - block * height)]
            cuts = [
                slice(max(low - corner, 0), min(high - corner, side))
                for (low, high), corner, side in zip(wanted, piece.corner, piece.shape, strict=False)
            ]
            if all(cut.start < cut.stop for cut in cuts):
                corner = (
                    *(at + cut.start for at, cut in zip(piece.corner, cuts, strict=False)),
                    *piece.corner[len(cuts) :],
                )
                shape = (*(cut.stop - cut.start for cut in cuts), *piece.shape[len(cuts) :])
                content = piece.content.sliced(cuts) if isinstance(piece.content, View) else piece.content
                yield Piece(corner, shape, content)

    def _emit_piece(self, code: Emitter, piece: Piece) -> None:
        output, (loops, run) = self.output, _loops(piece, self.output.shape)
        place = sum(at * stride for at, stride in zip(piece.corner, dense_strides(output.shape), strict=True))
        if isinstance(piece.content, View):
            value = piece.content.value
            source, size = code.address(value) + piece.content.first * value.itemsize, value.itemsize
            mode = "copy" if size == output.itemsize else "widen"
            pattern = 0x80808080 if (value.kind == "i8") != (output.kind == "i8") else 0
        else:
            source, size, mode = 0, output.itemsize, "fill"
            pattern = int(np.full(4, piece.content, _DTYPES[output.kind]).view(np.uint32)[0])
        loops = [(count, source_step * size, step * output.itemsize) for count, source_step, step in loops]
        kernel: _Kernel = (calls.COPY, (mode,))
        free_loops = len(loops)
        if (mode, run) == ("copy", 1) and (found := _transposition(loops, size)):
            across, kernel = found
            loops.remove(across)
            loops.insert(-1, across)
            free_loops -= 2
        elif len(loops) > 1 and loops[-1][0] < min(loops[-2][0], calls.TRANSPOSE_SIDE) and run * size < 16:
            loops[-2:] = loops[:-3:-1]  # a short loop costs less outside a long one
        # The kernel has three loops. Any more are unrolled here, the shortest ones.
        unrolled = sorted(range(free_loops), key=lambda axis: loops[axis][0])[: max(len(loops) - 3, 0)]
        inner = [*[(1, 0, 0)] * 3, *(loop for axis, loop in enumerate(loops) if axis not in unrolled)][-3:]
        for position in itertools.product(*(range(loops[axis][0]) for axis in unrolled)):
            source_skip, output_skip = (
                sum(at * loops[axis][side] for at, axis in zip(position, unrolled, strict=True))
                for side in (1, 2)
            )
            destination = code.address(output) + place * output.itemsize + output_skip
            arguments = calls.Copy(
                source + source_skip, destination, run * size, pattern, *itertools.chain(*inner)
            )
            code.call(*kernel, arguments)


def _transposition(loops: Sequence[_Loop], size: int) -> tuple[_Loop, _Kernel] | None:
    """A loop that is contiguous in the source while the last is so in the output, and their kernel."""
    if size not in calls.TRANSPOSED_SIZES or not loops or loops[-1][2] != size:
        return None
    columns, column_step, _ = loops[-1]
    for loop in loops[:-1]:
        rows, row_step, pitch = loop
        if row_step != size:
            continue
        if min(rows, columns) >= calls.TRANSPOSE_SIDE:
            return loop, (calls.TRANSPOSE, (size,))
        if columns in calls.FEW_CHANNELS and pitch == columns * size and rows >= calls.INTERLEAVED_PIXELS:
            return loop, (calls.INTERLEAVE, (size, columns))
        if rows in calls.FEW_CHANNELS and column_step == rows * size and columns >= calls.INTERLEAVED_PIXELS:
            return loop, (calls.SEPARATE, (size, rows))
    return None


def _loops(piece: Piece, output_shape: Shape) -> tuple[list[_Loop], int]:
    """As few loops as describe the piece, and the run inside them."""
    output_strides = dense_strides(output_shape)
    source_strides = piece.content.strides if isinstance(piece.content, View) else output_strides
    loops = [(1, 1, 1)]
    for count, source, output in reversed(
        list(zip(piece.shape, source_strides, output_strides, strict=True))
    ):
        inner, inner_source, inner_output = loops[-1]
        if (source, output) == (inner * inner_source, inner * inner_output):
            loops[-1] = (inner * count, inner_source, inner_output)
        elif count > 1:
            loops.append((count, source, output))
    return loops[:0:-1], loops[0][0]


@emits(Gather)
class GatherRows(Primitive):
    """The rows are the blocks, or the indices if there is only one."""

    op: Gather

    def __init__(self, op: Gather, target: Target) -> None:
        blocks, count = op.source.shape[0], op.indices.size
        super().__init__(
            op, blocks if blocks > 1 else count, op.output.nbytes / (2 * target.lanes) + 4 * blocks * count
        )

    def reads(self, start: int, stop: int) -> list[Extent]:
        if self.op.source.shape[0] == 1:
            return [
                (0, self.op.source.nbytes),
                (start * self.op.indices.itemsize, stop * self.op.indices.itemsize),
            ]
        block_bytes = self.op.source.nbytes // self.op.source.shape[0]
        return [(start * block_bytes, stop * block_bytes), (0, self.op.indices.nbytes)]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        (source_first, _), (first, end) = self.reads(start, stop)
        arguments = calls.Gather(
            source=code.exact_address(self.op.source) + source_first,
            output=code.address(self.output) + self.row_start(start),
            run=self.op.source.shape[2] * self.op.source.itemsize,
            indices=code.address(self.op.indices) + first,
            index_count=(end - first) // self.op.indices.itemsize,
            limit=self.op.source.shape[1],
            blocks=stop - start if self.op.source.shape[0] > 1 else 1,
            fault=code.faults.address,
            fault_code=code.once(self, lambda: code.fault_code(self.op.check)),
        )
        code.call(calls.GATHER, (self.op.indices.kind,), arguments)
