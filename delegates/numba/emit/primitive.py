"""An op as the scheduler sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lite.compiler.ops.base import Op
from lite.compiler.values import Value, ceil_div
from lite.delegates.numba.calls.declaration import Family, Record, Variant
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target

Extent = tuple[int, int]
"""From a first byte, or row, to the one after the last."""


class Primitive:
    """Computes one op's value, any range of its *rows* at a time.

    That, and saying which bytes a range reads, is all that the scheduler needs to share work among
    threads and to run chains of primitives in bands that stay in the cache.
    """

    weight_bytes = 0
    """What every range of rows reads again."""
    column_shares: Sequence[int] = ()
    """The sizes of the slices that the work can also be cut into, across the rows."""
    has_own_inputs = False
    """Whether each of those reads only its own part of every row."""
    writes_rings = reads_rings = False
    """Whether its output, or its inputs, may be among the emitter's `rings`."""

    def __init__(self, op: Op, rows: int, cycles: float) -> None:
        self.op, self.output, self.inputs = op, op.output, op.inputs
        self.rows = rows
        self.cycles = cycles
        """A rough cost of all rows on one core, with the data in its cache."""
        self.row_bytes = op.output.nbytes // rows

    def row_start(self, row: int) -> int:
        """The row's offset in the output."""
        return row * self.row_bytes

    def rows_covering(self, begin: int, end: int) -> Extent:
        return begin // self.row_bytes, ceil_div(end, self.row_bytes)

    def reads(self, start: int, stop: int) -> Sequence[Extent]:
        """For each input, the bytes that these rows depend on. By default, the same share of it."""
        rows = self.rows
        return [(start * (x.nbytes // rows), stop * (x.nbytes // rows)) for x in self.inputs]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        raise NotImplementedError

    def emit_columns(self, code: Emitter, first: int, end: int) -> None:
        """All rows of some of the slices of `column_shares`."""
        raise NotImplementedError


Maker = TypeVar("Maker", bound=Callable[[Any, Target], Primitive])
_makers: dict[type[Op], Callable[[Any, Target], Primitive]] = {}


def emits(kind: type[Op]) -> Callable[[Maker], Maker]:
    """Declare the primitive, made from an op and a target, that runs ops of this kind."""

    def register(maker: Maker) -> Maker:
        _makers[kind] = maker
        return maker

    return register


def primitive_of(op: Op, target: Target) -> Primitive:
    return _makers[type(op)](op, target)


class SingleCall(Primitive):
    """Computed whole, on one thread. `arguments` is given the address of any value, and 0 for None."""

    def __init__(
        self,
        op: Op,
        family: Family[Record],
        arguments: Callable[[Callable[[Value | None], int]], Record],
        *,
        variant: Variant = (),
        cycles_each: float = 10,
    ) -> None:
        super().__init__(op, 1, op.output.size * cycles_each)
        self._family: Family[Any] = family
        self._variant, self._arguments = variant, arguments

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        code.call(self._family, self._variant, self._arguments(lambda x: code.address(x) if x else 0))
