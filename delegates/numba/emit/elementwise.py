"""An expression over broadcast values, as calls of the element-wise machine."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from lite.compiler.expressions import CURVES, Opcode
from lite.compiler.ops.elementwise import Elementwise
from lite.compiler.ops.strided import StridedElementwise
from lite.compiler.values import Value, View, ceil_div, rounded_up
from lite.delegates.numba.calls import elementwise as calls
from lite.delegates.numba.calls.movement import COPY, Copy
from lite.delegates.numba.emit.instructions import steps_of
from lite.delegates.numba.emit.layer import by_image, rows_read
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import Target
from lite.schema import Shape

_FLAT_ROW = 128
"""Elements in a row of an expression without broadcasting."""
_MOST_MATRICES = 256
_SHORTEST_STRIDED_ROW = 16
_BLOCK_SIZE = 1024
_LONGEST_JOINED_ROW, _JOINED_SIZE = 64, 256
"""Short rows, such as the three colours of a pixel, are joined into ones of at least the second length."""
_FEWEST_JOINED_ROWS = 4


Places: TypeAlias = dict[Value, tuple[int, int]]
"""For each tensor: its first element's address, and the elements from one row to the next."""


class Layout(NamedTuple):
    """The output as [matrix, row, column], with each operand's strides, in elements."""

    shape: Shape
    strides: dict[Value, Shape]


def _are_alike(shape: Shape, operands: Sequence[Value]) -> bool:
    return [x.shape for x in operands].count(shape) == len(operands)


def has_layout(shape: Shape, operands: Sequence[Value]) -> bool:
    return _are_alike(shape, operands) or _dense_layout(shape, operands) is not None


def reads_in_rows(op: StridedElementwise) -> bool:
    """Whether the views have rows that are contiguous, and long enough to fill the vectors."""
    layout = _layout(op.output.shape, op.views)
    if layout is None or layout.shape[2] < _SHORTEST_STRIDED_ROW or layout.shape[1] < min(layout.shape[0], 4):
        return False
    return all(strides[2] in (0, 1) for strides in layout.strides.values())


def _dense_layout(shape: Shape, operands: Sequence[Value]) -> Layout | None:
    if _are_alike(shape, operands) and (size := math.prod(shape)) > 1:
        return Layout((1, 1, size), dict.fromkeys(operands, (0, 0, 1)))
    return _layout(shape, {operand: View.of(operand) for operand in operands})


def _layout(shape: Shape, views: Mapping[Value, View]) -> Layout | None:
    """None if the broadcasting is too tangled for that, or spreads an integer along a row."""
    operands, strides = list(views), [view.broadcast(shape).strides for view in views.values()]
    axes = [(1, [1 if operand.size > 1 else 0 for operand in operands])] * (math.prod(shape) == 1)
    for side, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if side > 1 and axes and steps == [step * axes[-1][0] for step in axes[-1][1]]:
            axes[-1] = (axes[-1][0] * side, axes[-1][1])
        elif side > 1:
            axes.append((side, steps))
    if len(axes) > 3 or (len(axes) == 3 and axes[2][0] > _MOST_MATRICES):
        return None
    if axes[0][0] > 1 and any(
        x.kind != "f32" and not step for x, step in zip(operands, axes[0][1], strict=True)
    ):
        return None
    axes += [(1, [0] * len(operands))] * (3 - len(axes))
    sides, steps_by_axis = zip(*axes[::-1], strict=True)
    return Layout(sides, dict(zip(operands, zip(*steps_by_axis, strict=True), strict=True)))


def _rows_to_join(layout: Layout, lanes: int) -> int:
    """So that they fill whole vectors. Each operand must have no gaps, or be the same for all rows."""
    columns = layout.shape[2]
    has_gaps = any(b and (b, c) != (columns, 1) for _, b, c in layout.strides.values())
    if has_gaps or columns > _LONGEST_JOINED_ROW:
        return 1
    return rounded_up(_JOINED_SIZE, math.lcm(columns, lanes)) // columns


@emits(Elementwise)
@emits(StridedElementwise)
class ElementwiseRows(Primitive):
    def __init__(self, op: Elementwise | StridedElementwise, target: Target) -> None:
        self._views, size = op.views if isinstance(op, StridedElementwise) else {}, op.output.size
        layout = (
            _layout(op.output.shape, self._views)
            if self._views
            else _dense_layout(op.output.shape, op.inputs)
        )
        assert layout is not None
        self.layout = layout
        self._is_flat = not self._views and all(x.size in (1, size) for x in op.inputs)
        self._scalars = {x for x, strides in layout.strides.items() if size > 1 and not strides[2]}
        self._program = steps_of(op.expression, op.output, self._scalars)
        self._registers = max(
            [step.output + 1 for step in self._program if isinstance(step.output, int)], default=0
        )
        row_size = _FLAT_ROW if self._is_flat else layout.shape[2]
        rows, cost = ceil_div(size, row_size), sum(12 if s.opcode in CURVES else 2 for s in self._program) + 4
        self._joined = 1 if self._is_flat else _rows_to_join(layout, target.lanes)
        padded_size = row_size if self._joined > 1 else rounded_up(row_size, target.lanes)
        super().__init__(op, rows, cost * rows * padded_size / 16)
        self.row_bytes, self._nbytes = row_size * op.output.itemsize, op.output.nbytes

    def row_start(self, row: int) -> int:
        return min(row * self.row_bytes, self._nbytes)

    def reads(self, start: int, stop: int) -> list[Extent]:
        if self._views:
            shape, strides = self.layout
            return [
                rows_read(View(v.value, shape, strides[x], v.first), start, stop)
                for x, v in self._views.items()
            ]
        first, end = (self.row_start(row) // self.output.itemsize for row in (start, stop))
        return [
            (first * x.itemsize, end * x.itemsize)
            if x.size == self.output.size
            else self._broadcast_reads(x, start, stop)
            for x in self.inputs
        ]

    def _broadcast_reads(self, x: Value, start: int, stop: int) -> Extent:
        if self.layout.shape[0] > 1 or not self.layout.strides[x][1]:
            return 0, x.nbytes
        return start * x.nbytes // self.rows, stop * x.nbytes // self.rows

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        _, height, columns = self.layout.shape
        strides = {**self.layout.strides, self.output: (height * columns, columns, 1)}
        if self._is_flat:
            first, end = (self.row_start(row) // self.output.itemsize for row in (start, stop))
            places = {x: (self._address(code, x, first * c), 0) for x, (_, _, c) in strides.items()}
            self._call(code, 1, end - first, places)
            return
        for matrix, first, end in by_image(start, stop, height):
            places = {
                x: (self._address(code, x, matrix * a + first * b), b) for x, (a, b, _) in strides.items()
            }
            if self._joined > 1 and end - first >= _FEWEST_JOINED_ROWS * self._joined:
                self._call_joined(code, end - first, columns, places)
            else:
                self._call(code, end - first, columns, places)

    def _address(self, code: Emitter, operand: Value, element: int) -> int:
        view = self._views.get(operand)
        value, first = (view.value, view.first) if view else (operand, 0)
        return code.address(value) + (first + element) * value.itemsize

    def _call_joined(self, code: Emitter, rows: int, columns: int, places: Places) -> None:
        """An operand that is the same for every row is first repeated, in a block behind the registers."""
        count = self._joined
        joined = {x: (address, step * count) for x, (address, step) in places.items()}
        repeated = [x for x, (_, step) in places.items() if not step and x not in self._scalars]
        for block, x in enumerate(repeated, self._registers):
            address, run = _block(code, block), columns * x.itemsize
            code.call(COPY, ("copy",), Copy(places[x][0], address, run, 0, 1, 0, 0, 1, 0, 0, count, 0, run))
            joined[x] = (address, 0)
        whole, rest = divmod(rows, count)
        self._call(code, whole, count * columns, joined)
        if rest:
            last = {x: (address + whole * step * x.itemsize, 0) for x, (address, step) in joined.items()}
            self._call(code, 1, rest * columns, last)

    def _call(self, code: Emitter, rows: int, columns: int, places: Places) -> None:
        pitch = min(columns + -columns % code.target.lanes, _BLOCK_SIZE)
        words: dict[Value | int, tuple[int, ...]] = {
            x: (address, step * x.itemsize, 1) for x, (address, step) in places.items()
        }
        for register in range(self._registers):
            words[register] = (_block(code, register), 4 * pitch, 0)
        gapped = {x for x, (_, step) in places.items() if step != pitch * (x not in self._scalars)}
        instructions, own_kinds = [], frozenset(x.kind for x in places)
        for opcode, kind, output, operands, parameters in self._program:
            x, y = operands[0], operands[-1]
            kernel = _kernels(code, opcode, own_kinds)[kind]
            head = (kernel, 0, 0, 0, 0, pitch * gapped.isdisjoint((output, x, y)))
            fields: list[Any] = [*head, *words[output], *words[x], *words[y], *parameters]
            instructions.append(calls.Instruction(*fields))
        address = code.instruction_list(instructions)
        arguments = calls.Elementwise(rows, columns, _BLOCK_SIZE // pitch, pitch, address, len(instructions))
        code.call(calls.ELEMENTWISE, (), arguments)


def _block(code: Emitter, number: int) -> int:
    """Of floats, in the workspace."""
    return code.workspace(4 * _BLOCK_SIZE * (number + 1)) + 4 * _BLOCK_SIZE * number


def _kernels(code: Emitter, opcode: Opcode, own_kinds: frozenset[str]) -> dict[str, int]:
    """Floats, scalars and the op's own kinds are compiled together: a resize changes which is needed."""
    return code.once(
        (opcode, own_kinds),
        lambda: {
            kind: code.kernel(calls.INSTRUCTION, (opcode.name, kind))
            for kind in calls.instruction_kinds(opcode)
            if kind in ("f32", "scalar", *own_kinds)
        },
    )
