"""Recognising rotary positions, in whichever order the halves are sliced, multiplied and joined.

Each half of the last axis is followed back as a polynomial in half rows of other values. Where both halves
come out as a sum of two products, such as x1 cos - x2 sin and x2 cos + x1 sin, one op does it all.
"""

from __future__ import annotations

import itertools

from lite.compiler.expressions import Apply, Expression, Opcode
from lite.compiler.graph import Graph
from lite.compiler.ops.attention import HalfRows, Rotary, Term
from lite.compiler.ops.base import Op
from lite.compiler.ops.elementwise import Elementwise
from lite.compiler.ops.movement import Copy
from lite.compiler.passes.links import Links
from lite.compiler.strides import origins, split
from lite.compiler.values import Buffer, Value, View

_Terms = list[tuple[float, tuple[HalfRows, ...]]]
_SHORTEST_HALF = 4
_DEEPEST = 6
"""The most ops between a result and what it is made of."""


class _Unlike(Exception):
    """The arithmetic is not that of a rotation."""


def recognise_rotations(graph: Graph) -> None:
    halves = {op.output.buffer: half for op in graph.ops if (half := _joined_half(op))}
    if not halves:
        return
    producers, links = graph.producers(), Links(graph)
    private = {buffer for buffer in producers if len(links.readers(buffer)) == 1 and buffer.outside is None}
    for position, op in enumerate(graph.ops):
        if isinstance(op, Elementwise) and op.output.kind == "f32":
            for x in op.inputs:
                is_joined = x.buffer in private and x.buffer in halves
                if is_joined and x.size == op.output.size == producers[x.buffer].output.size:
                    halves.setdefault(op.output.buffer, halves[x.buffer])
        if half := halves.get(op.output.buffer, 0):
            rotary = _Follower(producers, private, op.output.size // (2 * half), half).rotary(op)
            if rotary and not graph.backend.why_not(rotary):
                graph.ops[position] = rotary


def _joined_half(op: Op) -> int:
    """The length of each, if the op puts two rows of floats side by side."""
    if not (isinstance(op, Copy) and len(op.pieces) == len(op.inputs) == 2 and op.output.kind == "f32"):
        return 0
    (_, shape, first), (corner, other, second) = op.pieces
    is_dense = all(isinstance(view, View) and view == View.of(view.value) for view in (first, second))
    is_pair = is_dense and len(shape) == 2 and shape == other and corner == (0, shape[1])
    return shape[1] if is_pair and shape[1] >= _SHORTEST_HALF else 0


class _Follower:
    def __init__(self, producers: dict[Buffer, Op], private: set[Buffer], rows: int, half: int) -> None:
        self._producers, self._private, self._rows, self._half = producers, private, rows, half
        self._nodes: set[int] = set()

    def rotary(self, op: Op) -> Rotary | None:
        try:
            halves = [self._of_op(op, side, _DEEPEST) for side in (0, 1)]
        except _Unlike:
            return None
        if any([len(factors) for _, factors in terms] != [2, 2] for terms in halves):
            return None
        terms = [Term(scale, *factors) for scale, factors in itertools.chain(*halves)]
        output = op.output.reshaped(self._rows, 2 * self._half)
        return Rotary(terms=terms, output=output, nodes=tuple(sorted(self._nodes)))

    def _of_op(self, op: Op, side: int | None, depth: int) -> _Terms:
        """Of one `side` of the op's rows, or with None of an op whose rows are halves."""
        if isinstance(op, Elementwise):
            terms = self._of_expression(op.expression, op.output, side, depth)
        elif side is not None and _joined_half(op) == self._half:
            terms = self._of_value(op.inputs[side], op.inputs[side], None, depth)
        else:
            raise _Unlike
        self._nodes.update(op.nodes)
        return terms

    def _of_expression(self, expression: Expression, output: Value, side: int | None, depth: int) -> _Terms:
        if isinstance(expression, Value):
            return self._of_value(expression, output, side, depth)
        match expression:
            case Apply(Opcode.AFFINE, x, None, (0, factor)):
                return _product(self._of_expression(x, output, side, depth), [(factor, ())])
            case Apply(Opcode.ADD | Opcode.SUBTRACT | Opcode.MULTIPLY as opcode, x, y) if y is not None:
                left, right = (self._of_expression(each, output, side, depth) for each in (x, y))
                if opcode == Opcode.MULTIPLY:
                    return _product(left, right)
                return _short(left + _product(right, [(1 if opcode == Opcode.ADD else -1, ())]))
        raise _Unlike

    def _of_value(self, value: Value, output: Value, side: int | None, depth: int) -> _Terms:
        if value.kind != "f32":
            raise _Unlike
        if value.size == 1 and value.array is not None:
            return [(float(value.array.item()), ())]
        op = self._producers.get(value.buffer)
        if op and depth and value.buffer in self._private and value.size == output.size == op.output.size:
            try:
                return self._of_op(op, side, depth - 1)
            except _Unlike:
                pass  # it is one of the factors
        view = View.of(value).broadcast(output.shape)
        sides = (self._rows, 1 if side is None else 2, self._half)
        found = None
        for source, digits, nodes in origins(view, self._producers):
            if source.kind == "f32" and (axes := split(digits, sides)) and axes[2] == ((self._half, 1),):
                skipped = axes[1][0][1] if side else 0
                found = HalfRows(source.part(skipped, source.size - skipped), axes[0]), nodes
        if found is None:
            raise _Unlike
        self._nodes.update(found[1])
        return [(1.0, (found[0],))]


def _product(left: _Terms, right: _Terms) -> _Terms:
    return _short([(a * b, x + y) for a, x in left for b, y in right])


def _short(terms: _Terms) -> _Terms:
    if len(terms) > 2 or any(len(factors) > 2 or not 1e-12 < abs(scale) < 1e12 for scale, factors in terms):
        raise _Unlike
    return terms
