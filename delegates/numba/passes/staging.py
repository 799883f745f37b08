"""Giving ops their operands as the kernels want them: padded, quantized, and of the right kind."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from lite.compiler.graph import Graph
from lite.compiler.ops.attention import Attention, Cache
from lite.compiler.ops.base import Op
from lite.compiler.ops.elementwise import Choose, Lanewise
from lite.compiler.ops.layers import Convolution, IntegerMatmul, NibbleProduct
from lite.compiler.ops.movement import Copy
from lite.compiler.values import KIND_BYTES, Value, View, ceil_div, dense_strides, rounded_up
from lite.delegates.numba.calls.packed import NIBBLE_STEP, nibble_source
from lite.delegates.numba.ops import (
    PairRows,
    Product,
    QuantizeRows,
    StagedAttention,
    VisibleRuns,
    query_tile,
    ranges_of,
    source_kind,
)
from lite.delegates.numba.target import Target

_WIDEST_VECTOR = 16
_QUERIES_WORTH_A_COPY = 256
_UNPADDED = ((0, 0),) * 4


def stage_operands(graph: Graph, target: Target) -> None:
    stage = _Stage(target)
    for op in graph.ops:
        stage.add(op)
    graph.ops = stage.ops


class _Stage:
    """A source that several layers want in the same form is staged once."""

    def __init__(self, target: Target) -> None:
        self.ops: list[Op] = []
        self._target = target
        self._staged: dict[Hashable, Value] = {}

    def add(self, op: Op) -> None:
        if isinstance(op, Convolution):
            op = self._product(op)
        elif isinstance(op, NibbleProduct):
            depth = rounded_up(op.source.shape[1], NIBBLE_STEP)
            source = self._quantized(op.source, depth, nibble_source(self._target), "asymmetric", op)
            op = dataclasses.replace(op, source=source)
        elif isinstance(op, Attention):
            keys = self._compact(op.keys, op.queries.shape[2], op)
            values = self._compact(op.values, op.output.shape[2], op)
            op = dataclasses.replace(op, keys=keys, values=values)
            op = StagedAttention(**vars(op), runs=self._visible_runs(op))
        elif isinstance(op, IntegerMatmul):
            matrices, rows, columns = op.right.shape
            words = Value.new((matrices, ceil_div(rows, 2) * op.right.itemsize, columns), "i32")
            op = dataclasses.replace(
                op, right=self._once(op.right, PairRows(source=op.right, output=words), op)
            )
        elif isinstance(op, Lanewise):
            op = dataclasses.replace(op, x=self._spread(op.x, op), y=self._spread(op.y, op))
        elif isinstance(op, Choose):
            mask, x, y = (self._spread(value, op) for value in op.inputs)
            op = dataclasses.replace(op, mask=mask, x=x, y=y)
        self.ops.append(op)

    def _product(self, layer: Convolution) -> Product:
        kind, image, ranges = source_kind(layer, self._target), layer.source, ranges_of(layer)
        if layer.on_the_fly and ranges is None:
            rows = image.reshaped(image.shape[0], image.shape[3])
            # Whole words, since the kernel takes the source four bytes at a time.
            depth = rounded_up(rows.shape[1], 4 // KIND_BYTES[kind])
            source = self._quantized(rows, depth, kind, layer.on_the_fly, layer)
        else:
            source = image = self._padded(layer, kind)
        return Product(
            output=layer.output,
            nodes=layer.nodes,
            notes=layer.notes,
            source=source,
            image_shape=image.shape,
            vertical=layer.vertical.shifted(0),
            horizontal=layer.horizontal.shifted(0),
            epilogue=layer.epilogue,
            weights=layer.weights,
            groups=layer.groups,
            on_the_fly=layer.on_the_fly,
            ranges=ranges,
        )

    def _padded(self, layer: Convolution, kind: str) -> Value:
        source, padding = layer.source, ((0, 0), *layer.padding, (0, 0))
        if kind == source.kind and padding == _UNPADDED:
            return source
        shape = [sum(amounts) + side for amounts, side in zip(padding, source.shape, strict=True)]
        padded = Value.new(shape, kind, source.scale, source.zero_point - 128 * (kind == "i8"))
        return self._once(
            (source, padding, kind), Copy.padded(source, padding, padded.zero_point, padded), layer
        )

    def _quantized(self, rows: Value, depth: int, kind: str, symmetry: str, reader: Op) -> Value:
        return self._once((rows, depth, kind, symmetry), QuantizeRows.of(rows, depth, kind, symmetry), reader)

    def _compact(self, cache: Cache, columns: int, op: Attention) -> Cache:
        """A dense copy of each head, for rows between those of other heads crowd the CPU's caches.

        A decoder's long cache is never copied for a short prompt, which sees little of it.
        """
        is_read_often = op.queries.shape[1] >= max(_QUERIES_WORTH_A_COPY, op.length // 2)
        if not is_read_often or cache.column_stride != 1 or cache.position_stride <= columns:
            return cache
        # Matrices that share their keys share the copy.
        shape = (*(count if stride else 1 for count, stride in cache.starts), op.length, columns)
        view = View(cache.value, shape, (*(stride for _, stride in cache.starts), cache.position_stride, 1))
        copy = self._once(view, Copy.of(view, cache.value.similar(*shape)), op)
        starts = zip(cache.starts, dense_strides(shape), strict=False)
        return Cache(copy, tuple((count, stride and dense) for (count, stride), dense in starts), columns, 1)

    def _visible_runs(self, op: Attention) -> Value | None:
        if op.mask is None:
            return None
        (matrices, rows, _), (mask, starts, _) = op.queries.shape, op.mask
        most_runs = ceil_div(op.length, 2 * self._target.lanes)
        output = Value.new((matrices, ceil_div(rows, query_tile(self._target)), 2 + 2 * most_runs), "i32")
        scan = VisibleRuns(source=mask, starts=starts, rows=rows, length=op.length, output=output)
        return self._once((mask, starts, rows, op.length), scan, op)

    def _spread(self, value: Value, reader: Op) -> Value:
        """A single element as a vector of equal ones."""
        if value.size == reader.output.size:
            return value
        if value.array is not None:
            return Value.of(value.array.repeat(_WIDEST_VECTOR), value.kind)
        view = View.of(value.reshaped(1)).broadcast((_WIDEST_VECTOR,))
        return self._once(view, Copy.of(view, value.similar(_WIDEST_VECTOR)), reader)

    def _once(self, key: Hashable, stage: Op, reader: Op) -> Value:
        if key not in self._staged:
            stage.nodes, stage.notes = reader.nodes, reader.notes.setdefault(stage.name, {})
            self.ops.append(stage)
            self._staged[key] = stage.output
        return self._staged[key]
