"""The Fourier transform of real rows, and its magnitudes."""

from __future__ import annotations

import numpy as np

from lite.compiler.ops.elementwise import Magnitudes
from lite.compiler.ops.rows import RealFourier
from lite.delegates.numba.calls import elementwise
from lite.delegates.numba.calls.rows import REAL_FOURIER, Fourier
from lite.delegates.numba.emit.primitive import Primitive, SingleCall, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target
from lite.schema import Array


@emits(RealFourier)
class FourierRows(Primitive):
    op: RealFourier

    def __init__(self, op: RealFourier, target: Target) -> None:
        rows = op.source.shape[0]
        super().__init__(op, rows, rows * op.length * (12 + 2 * op.length.bit_length()) / target.lanes)

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        length, columns = self.op.length, self.op.source.shape[1]

        def order() -> Array:
            return np.arange(length // 2, dtype=np.int64).reshape([2] * (length.bit_length() - 2)).T.ravel()

        arguments = Fourier(
            source=code.address(self.op.source) + 4 * start * columns,
            output=code.address(self.output) + self.row_start(start),
            rows=stop - start,
            columns=columns,
            length=length,
            twiddles=code.table(
                ("twiddles", length), lambda: np.exp(np.arange(length // 2 + 1) * (-2j * np.pi / length))
            ),
            order=code.table(("reversed bits", length), order),
            workspace=code.workspace(length * 4 * code.target.lanes),
        )
        code.call(REAL_FOURIER, (), arguments)


@emits(Magnitudes)
def magnitudes(op: Magnitudes, target: Target) -> Primitive:
    return SingleCall(
        op,
        elementwise.MAGNITUDES,
        lambda at: elementwise.Magnitudes(at(op.output), at(op.source), op.output.size),
        cycles_each=2,
    )
