"""Operations along one axis."""

from __future__ import annotations

from lite.compiler.ops.base import Unary
from lite.compiler.ops.rows import ArgMax, Hadamard, LayerNorm, Reduce, RmsNorm, Softmax
from lite.compiler.values import ceil_div
from lite.delegates.numba.calls import rows as calls
from lite.delegates.numba.emit.primitive import Primitive, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target


class Rowwise(Primitive):
    """The first axis of the source is the rows."""

    op: Unary
    effort = 1.0
    """Against a layer norm's."""
    short_vectors = 0
    """Up to so long, a row is quicker in a lane of its own."""

    def __init__(self, op: Unary, target: Target) -> None:
        rows, columns = op.source.shape[:2]
        size, longest = (
            op.source.size // rows,
            min(self.short_vectors * target.lanes, calls.LONGEST_SHORT_ROW),
        )
        self._is_short = size == columns <= longest
        row_cycles = (
            10 * (columns + 2) / target.lanes if self._is_short else 15 + 6 * ceil_div(size, target.lanes)
        )
        super().__init__(op, rows, self.effort * rows * row_cycles)

    def _matrix(self, code: Emitter, start: int, stop: int) -> tuple[int, int, int, int]:
        """The source, the output, the rows and the columns."""
        source = self.op.source
        first = code.address(source) + start * (source.nbytes // self.rows)
        return first, code.address(self.output) + self.row_start(start), stop - start, source.shape[1]


@emits(Softmax)
class SoftmaxRows(Rowwise):
    op: Softmax
    effort, short_vectors = 2.5, 3

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        code.call(
            calls.SHORT_SOFTMAX if self._is_short else calls.SOFTMAX,
            (),
            calls.Rows(*self._matrix(code, start, stop), self.op.factor),
        )


@emits(Hadamard)
class HadamardRows(Rowwise):
    op: Hadamard

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        code.call(calls.HADAMARD, (), calls.Rows(*self._matrix(code, start, stop), self.op.factor))


@emits(LayerNorm)
@emits(RmsNorm)
class NormalizedRows(Rowwise):
    op: LayerNorm | RmsNorm

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        op = self.op
        gains = code.noted_table(op, "gains", lambda: op.gains)
        offsets = code.noted_table(op, "offsets", lambda: op.offsets)
        matrix, is_centred = self._matrix(code, start, stop), isinstance(op, LayerNorm)
        code.call(calls.NORMALIZE, (), calls.Normalize(*matrix, gains, offsets, op.epsilon, is_centred))


@emits(ArgMax)
class ArgMaxRows(Rowwise):
    op: ArgMax
    short_vectors = 8

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        arguments = calls.Rows(*self._matrix(code, start, stop), self.op.factor)
        code.call(
            calls.SHORT_ARG_MAX if self._is_short else calls.ARG_MAX,
            (self.op.source.kind, self.output.kind),
            arguments,
        )


@emits(Reduce)
class ReducedRows(Rowwise):
    op: Reduce
    effort, short_vectors = 0.25, 3

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        op, matrix = self.op, self._matrix(code, start, stop)
        columns, variant = op.source.shape[2], (op.operation, op.source.kind)
        if columns == 1:
            code.call(
                calls.SHORT_REDUCE if self._is_short else calls.REDUCE_ROWS,
                variant,
                calls.Rows(*matrix, op.factor),
            )
        else:
            code.call(calls.REDUCE_COLUMNS, variant, calls.Columns(*matrix, columns, op.factor))
