"""Doing element-wise work in the order from before a transpose, where that saves transposing back.

PyTorch's converter leaves such pairs round the activations and sums between layers over one dimension.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lite.compiler.expressions import substituted
from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op, merged_nodes
from lite.compiler.ops.elementwise import Elementwise, Lookup
from lite.compiler.ops.movement import Copy
from lite.compiler.passes.dead_code import remove_dead_code
from lite.compiler.passes.links import Links
from lite.compiler.strides import digits_of, split
from lite.compiler.values import Buffer, Value, View
from lite.schema import Shape

_ByElement = Elementwise | Lookup


class _Transposition(NamedTuple):
    """On as few axes as can be. Axis `order[n]` of the result is axis n of the source."""

    shape: Shape
    order: tuple[int, ...]

    @property
    def source_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def inverse(self) -> _Transposition:
        return _Transposition(self.source_shape, tuple(map(self.order.index, range(len(self.order)))))

    def copy(self, source: Value, output: Value, nodes: tuple[int, ...]) -> Copy:
        copy = Copy.of(View.of(source.reshaped(*self.source_shape)).transposed(self.inverse.order), output)
        copy.nodes = nodes
        return copy


def _transposition_of(copy: Copy) -> _Transposition | None:
    view = copy.pieces[0].content
    if len(copy.pieces) > 1 or not isinstance(view, View) or view.value.kind != copy.output.kind:
        return None
    if view.first or view.value.size != copy.output.size or view.is_dense:
        return None
    view = view.merged()
    order = tuple(sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis]))
    return _Transposition(view.shape, order) if view.transposed(order).is_dense else None


def cancel_transposes(graph: Graph) -> None:
    found = ((op, _transposition_of(op)) for op in graph.ops if isinstance(op, Copy))
    transposes: dict[Op, _Transposition] = {op: way for op, way in found if way}
    if len(transposes) > 1:
        _Regions(graph, transposes).rewrite()


class _Regions:
    """A region is all the element-wise ops that are linked by whole values of their own size."""

    def __init__(self, graph: Graph, transposes: dict[Op, _Transposition]) -> None:
        self._graph, self._transposes, self._links = graph, transposes, Links(graph)

    def rewrite(self) -> None:
        seen: set[Op] = set()
        replaced: dict[Op, list[Op]] = {}
        for copy, way in list(self._transposes.items()):
            if copy not in replaced:
                region = sorted(self._reached(copy.output.buffer, seen), key=self._links.position)
                for op, new in self._in_source_order(region, way).items():
                    replaced[op] = new
                    self._transposes.pop(op, None)
        self._graph.ops = [new for op in self._graph.ops for new in replaced.get(op, [op])]
        remove_dead_code(self._graph)

    def _reached(self, start: Buffer, seen: set[Op]) -> Iterator[_ByElement]:
        pending, met = [start], {start}
        while pending:
            buffer = pending.pop()
            for op in (self._links.producer(buffer), *self._links.readers(buffer)):
                if isinstance(op, _ByElement) and op not in seen and buffer in (whole := _whole_buffers(op)):
                    seen.add(op)
                    yield op
                    pending += [each for each in whole if each not in met]
                    met.update(whole)

    def _in_source_order(self, region: list[_ByElement], way: _Transposition) -> dict[Op, list[Op]]:
        """What takes the place of each op, or nothing if no transpose is saved.

        Each old value is still made, by a transpose that goes as dead code unless it is wanted elsewhere.
        """
        shape, members = way.source_shape, set[Op](region)
        homes: dict[Buffer, Value] = {}
        replaced: dict[Op, list[Op]] = {}
        saved = 0

        def is_private(buffer: Buffer) -> bool:
            others = (op for op in self._links.readers(buffer) if op not in members and op not in replaced)
            return buffer.outside is None and not any(others)

        for op in region:
            replaced[op], operands = [], {}
            for x in _operands_of(op):
                if x.size != op.output.size:
                    if (broadcast := _broadcast_before(x, op.output.shape, way)) is None:
                        return {}
                    operands[x] = broadcast
                    continue
                is_whole, producer = x.buffer in _whole_buffers(op), self._links.producer(x.buffer)
                if not is_whole or (home := homes.get(x.buffer)) is None:
                    if is_whole and producer and self._transposes.get(producer) == way:
                        home = producer.inputs[0]
                        saved += is_private(x.buffer)
                    else:
                        replaced[op].append(way.inverse.copy(x, home := x.similar(*shape), op.nodes))
                        saved -= 1
                    if is_whole:
                        homes[x.buffer] = home
                operands[x] = x._replace(buffer=home.buffer, offset=home.offset, shape=shape)
            output, nodes = op.output.similar(*shape), op.nodes
            if back := self._way_back(op.output, way):
                output, nodes = output._replace(buffer=back.output.buffer), merged_nodes(op, back)
                replaced[back] = []
                saved += 1
            saved -= not is_private(op.output.buffer)
            homes[op.output.buffer] = output
            moved = _with_operands(op, operands, output, nodes)
            if self._graph.backend.why_not(moved):
                return {}
            replaced[op] += [moved, way.copy(output, op.output, op.nodes)]
        return replaced if saved > 0 else {}

    def _way_back(self, value: Value, way: _Transposition) -> Op | None:
        for op in self._links.readers(value.buffer):
            is_inverse = self._transposes.get(op) == way.inverse and op.inputs[0].kind == value.kind
            if is_inverse and not op.output.buffer.is_state:
                return op
        return None


def _operands_of(op: _ByElement) -> list[Value]:
    return [op.source] if isinstance(op, Lookup) else list(op.inputs)


def _whole_buffers(op: _ByElement) -> list[Buffer]:
    values = (op.output, *_operands_of(op))
    return [x.buffer for x in values if x.size == op.output.size and x.nbytes == x.buffer.nbytes]


def _broadcast_before(operand: Value, shape: Shape, way: _Transposition) -> Value | None:
    """The operand in a shape that broadcasts to the source's, if its elements can stay where they are."""
    axes = split(digits_of(View.of(operand).broadcast(shape)), way.shape)
    if axes is None or any(len(digits) > 1 for digits in axes):
        return None
    counts, strides = zip(*(axes[axis][0] for axis in way.order), strict=True)
    sides = tuple(count if stride else 1 for count, stride in zip(counts, strides, strict=True))
    return operand.reshaped(*sides) if View(operand, sides, strides).is_dense else None


def _with_operands(op: _ByElement, operands: dict[Value, Value], output: Value, nodes: tuple[int, ...]) -> Op:
    if isinstance(op, Lookup):
        return Lookup(source=operands[op.source], table=op.table, output=output, nodes=nodes)
    return Elementwise(
        expression=substituted(op.expression, operands.__getitem__), output=output, nodes=nodes
    )
