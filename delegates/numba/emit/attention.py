"""Attention. A row is a tile of one matrix's queries, so that no result depends on how the work is shared."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from lite.compiler.ops.attention import Cache, Rotary, Term
from lite.compiler.strides import Digits, offsets
from lite.compiler.values import ceil_div, rounded_up
from lite.delegates.numba.calls import attention as calls
from lite.delegates.numba.emit.layer import by_image
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.ops import StagedAttention, VisibleRuns, query_tile
from lite.delegates.numba.target import Target

_CYCLES_A_CACHED_BYTE = 0.03
"""Where few queries read a cache: it comes from memory, but the mask is likely to hide much of it."""


def _starts(code: Emitter, digits: Digits, itemsize: int) -> int:
    return code.table(("starts", digits, itemsize), lambda: offsets(digits) * itemsize)


@emits(VisibleRuns)
class MaskScan(Primitive):
    op: VisibleRuns

    def __init__(self, op: VisibleRuns, target: Target) -> None:
        matrices = op.output.shape[0]
        super().__init__(op, matrices, 2 * matrices * op.rows * op.length / target.lanes)

    def reads(self, start: int, stop: int) -> list[Extent]:
        return [(0, self.op.source.nbytes)]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        op = self.op
        arguments = calls.VisibleRuns(
            matrices=stop - start,
            rows=op.rows,
            tile_rows=query_tile(code.target),
            mask=code.address(op.source),
            mask_starts=_starts(code, op.starts, 4) + 8 * start * op.rows,
            length=op.length,
            output=code.address(op.output) + self.row_start(start),
            output_step=4 * op.output.shape[2],
        )
        code.call(calls.VISIBLE_RUNS, (), arguments)


@emits(StagedAttention)
class AttentionTiles(Primitive):
    op: StagedAttention

    def __init__(self, op: StagedAttention, target: Target) -> None:
        (matrices, self._height, depth), width = op.queries.shape, op.output.shape[2]
        self._tile = query_tile(target)
        self._tiles = ceil_div(self._height, self._tile)
        rest = self._height % self._tile
        self._many = self._height - (rest if rest <= self._tile // 3 else 0)
        """The queries of a matrix that are enough to have a lane each."""
        cached = op.length * (depth + width + 16)
        cycles = rounded_up(self._many, self._tile) * cached / 16
        cycles += ceil_div(self._height - self._many, calls.FEW_ROWS) * 4 * cached * _CYCLES_A_CACHED_BYTE
        super().__init__(op, matrices * self._tiles, matrices * cycles)

    def row_start(self, row: int) -> int:
        return 4 * self.output.shape[2] * self._first_query(row)

    def rows_covering(self, begin: int, end: int) -> Extent:
        first, last = (divmod(at // (4 * self.output.shape[2]), self._height) for at in (begin, end - 1))
        return first[0] * self._tiles + first[1] // self._tile, last[0] * self._tiles + last[
            1
        ] // self._tile + 1

    def reads(self, start: int, stop: int) -> list[Extent]:
        row_bytes = 4 * self.op.queries.shape[2]
        own = (row_bytes * self._first_query(start), row_bytes * self._first_query(stop))
        return [own, *((0, value.nbytes) for value in self.inputs[1:])]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        whole = range(ceil_div(start, self._tiles), stop // self._tiles)
        if whole:
            self._emit(code, whole, 0, self._height)
        for matrix, first, end in by_image(start, stop, self._tiles):
            if matrix not in whole:
                self._emit(
                    code, range(matrix, matrix + 1), first * self._tile, min(end * self._tile, self._height)
                )

    def _first_query(self, row: int) -> int:
        matrix, tile = divmod(row, self._tiles)
        return matrix * self._height + tile * self._tile

    def _emit(self, code: Emitter, matrices: range, first: int, end: int) -> None:
        lanes, kind, middle = code.target.lanes, self.op.keys.value.kind, min(max(self._many, first), end)
        depth, width = (rounded_up(value.shape[2], lanes) for value in (self.op.queries, self.output))
        if first < middle:
            floats = self._tile * (depth + width + calls.MANY_BLOCK) + calls.MANY_BLOCK * max(depth, width)
            code.call(calls.ATTEND_MANY, (kind,), self._arguments(code, matrices, first, middle, floats))
            code.kernel(calls.ATTEND_FEW, (kind, calls.FEW_ROWS))  # or most other lengths would wait for it
        if middle < end:
            floats = calls.FEW_ROWS * (calls.FEW_BLOCK + width + 2 * calls.OVERRUN)
            best = ceil_div(end - middle, ceil_div(end - middle, calls.FEW_ROWS))
            heights = (best, *range(calls.FEW_ROWS, 0, -1))
            arguments = self._arguments(code, matrices, middle, end, floats)
            variant = code.any_of(calls.ATTEND_FEW, [(kind, height) for height in heights])
            code.call(calls.ATTEND_FEW, variant, arguments)

    def _arguments(self, code: Emitter, matrices: range, first: int, end: int, floats: int) -> calls.Attend:
        op, row = self.op, matrices.start * self._height + first
        (count, height, depth), width = op.queries.shape, op.output.shape[2]

        def cache(operand: Cache) -> tuple[int, int, int, int]:
            size = operand.value.itemsize
            starts = _starts(code, operand.starts, size) + 8 * matrices.start
            return (
                code.address(operand.value),
                starts,
                operand.position_stride * size,
                operand.column_stride * size,
            )

        def every_key() -> np.ndarray[tuple[int], np.dtype[np.int32]]:
            return np.array([np.float32(-math.inf).view(np.int32), 1, 0, op.length], np.int32)

        runs = all_runs = code.table(("every key", op.length), every_key)
        if op.mask and op.runs:
            mask, starts, runs_step = code.address(op.mask.value), op.mask.starts, 4 * op.runs.shape[2]
            runs = code.address(op.runs) + (matrices.start * self._tiles + first // self._tile) * runs_step
        else:
            mask = code.table(("zeros", op.length), lambda: np.zeros(op.length, np.float32))
            starts, runs_step = ((count * height, 0),), 0
        is_shared = height == 1 or (starts[-1][1] == 0 and starts[-1][0] % height == 0)
        return calls.Attend(
            len(matrices),
            end - first,
            height,
            code.address(op.queries) + 4 * row * depth,
            depth,
            code.address(op.output) + 4 * row * width,
            width,
            *cache(op.keys),
            *cache(op.values),
            mask,
            _starts(code, starts, 4) + 8 * row,
            op.mask is not None,
            is_shared,
            runs,
            runs_step,
            runs_step * self._tiles,
            all_runs,
            code.workspace(4 * floats),
            op.squash,
            op.scale,
            0.0 if op.mask and op.mask.replaces else -math.inf,
        )


@emits(Rotary)
class RotatedRows(Primitive):
    op: Rotary

    def __init__(self, op: Rotary, target: Target) -> None:
        rows, columns = op.output.shape
        super().__init__(op, rows, rows * (10 + 3 * columns / target.lanes))

    def reads(self, start: int, stop: int) -> list[Extent]:
        extents = []
        for value, starts in (factor for term in self.op.terms for factor in (term.x, term.y)):
            step = 4 * starts[0][1] if len(starts) == 1 else None
            own = None if step is None else (start * step, (stop - 1) * step + self.row_bytes // 2)
            extents.append(own or (0, value.nbytes))
        return extents

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        def words(term: Term) -> list[Any]:
            rows = ((code.address(x.value), _starts(code, x.starts, 4) + 8 * start) for x in (term.x, term.y))
            return [term.scale, *itertools.chain(*rows)]

        for side in (0, 1):
            first, second = map(words, self.op.terms[2 * side : 2 * side + 2])
            output = code.address(self.output) + self.row_start(start) + side * self.row_bytes // 2
            arguments = calls.TwoProducts(
                stop - start, self.row_bytes // 8, output, self.row_bytes, *first, *second
            )
            code.call(calls.TWO_PRODUCTS, (), arguments)
