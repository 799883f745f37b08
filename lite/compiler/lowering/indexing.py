"""Gathers and scatters: reading and writing at the places that a tensor of indices names."""

from __future__ import annotations

import math

import numpy as np

from lite.compiler.expressions import Operation
from lite.compiler.lowering.builder import Builder, Unsupported, known, lowers
from lite.compiler.lowering.lanewise import (
    applied,
    chosen,
    define_numbers,
    integers,
    literal,
    numbers,
    offsets,
)
from lite.compiler.ops.indexing import Scatter
from lite.compiler.ops.movement import Copy, Gather, IndexCheck
from lite.compiler.values import Value, View
from lite.core import Node, Tensor
from lite.kernels.gathering import gather_axes
from lite.kernels.reductions import identity_of
from lite.kernels.sums import sum_type
from lite.schema import Shape

_SEGMENTS: dict[str, tuple[Operation, np.ufunc]] = {
    "SEGMENT_SUM": (Operation.ADD, np.add),
    "UNSORTED_SEGMENT_SUM": (Operation.ADD, np.add),
    "UNSORTED_SEGMENT_PROD": (Operation.MUL, np.multiply),
    "UNSORTED_SEGMENT_MAX": (Operation.MAXIMUM, np.maximum),
    "UNSORTED_SEGMENT_MIN": (Operation.MINIMUM, np.minimum),
}


def taken(builder: Builder, tables: Value, indices: Value, check: IndexCheck | None = None) -> Value:
    """From [table, entry, element] and [table, index] to [table, index, element]."""
    count, entries, width = tables.shape
    shape = (count, indices.size // count, width)
    if count > 1:
        if count * entries >= 2**31:
            raise Unsupported("its positions do not fit 32 bits")
        within = (offsets(builder, indices, [check]) if check else indices).reshaped(*shape[:2])
        starts = literal(entries * np.arange(count)[:, None])
        indices, check = applied(builder, Operation.ADD, within, starts), None
    source = tables.reshaped(1, count * entries, width)
    return builder.add(Gather(source=source, indices=indices, check=check, output=tables.similar(*shape)))


def _as_frames(tables: Value, indices: Tensor) -> View | None:
    """If known indices are rows of neighbours at even distances, as `tf.signal.frame` makes them.

    The shape rule has checked their range.
    """
    if not (indices.is_known and indices.rank == 2 and indices.shape[1] > 1):
        return None
    (blocks, entries, width), places = tables.shape, known(indices).astype(np.int64)
    (frames, length), first = places.shape, int(places[0, 0])
    hop = int(places[min(1, frames - 1), 0]) - first
    is_regular = np.array_equal(places, np.add.outer(first + hop * np.arange(frames), np.arange(length)))
    if not is_regular or hop < 0:
        return None
    return View(tables, (blocks, frames, length * width), (entries * width, hop * width, 1), first * width)


@lowers("GATHER", "EMBEDDING_LOOKUP")
def gather(builder: Builder, node: Node) -> None:
    (x, given), output = node.inputs[:: -1 if node.name == "EMBEDDING_LOOKUP" else 1], node.outputs[0]
    axis, batches = gather_axes(
        x.rank, given.rank, node.options.get("axis", 0), node.options.get("batch_dims", 0)
    )
    if x.type != output.type:
        raise Unsupported("it converts the values")
    indices, check = integers(builder, given), IndexCheck(str(node), 0, x.shape[axis] - 1)
    count, blocks = math.prod(x.shape[:batches]), math.prod(x.shape[:axis])
    tables = builder.value(x).reshaped(blocks, x.shape[axis], math.prod(x.shape[axis + 1 :]))
    if count == 1 and (frames := _as_frames(tables, given)):
        builder.define(output, builder.gathered(frames).reshaped(*output.shape))
        return
    if count == 1:
        op = Gather(source=tables, indices=indices, check=check, output=tables.similar(*output.shape))
        builder.define(output, builder.add(op))
        return
    each = indices.size // count
    repeated = builder.broadcast(indices.reshaped(count, 1, each), (count, blocks // count, each))
    builder.define(output, taken(builder, tables, repeated, check))


def _addressed(builder: Builder, indices: Tensor, shape: Shape) -> Value:
    """One number for each set of coordinates, as if the axes of `shape` were one."""
    node = str(builder.node)
    checks = [IndexCheck(node, 0, side - 1, f"in axis {axis}, index") for axis, side in enumerate(shape)]
    return offsets(builder, integers(builder, indices), checks)


@lowers("GATHER_ND")
def gather_nd(builder: Builder, node: Node) -> None:
    x, indices = node.inputs
    indexed = x.shape[: indices.shape[-1]]
    table = builder.value(x).reshaped(1, math.prod(indexed), x.size // math.prod(indexed))
    builder.define(node.outputs[0], taken(builder, table, _addressed(builder, indices, indexed)))


@lowers("REVERSE_SEQUENCE")
def reverse_sequence(builder: Builder, node: Node) -> None:
    x, lengths = node.inputs
    leading = [node.options.batch_dim % x.rank, node.options.seq_dim % x.rank]
    order = [*leading, *(axis for axis in range(x.rank) if axis not in leading)]
    sequences = builder.transposed(builder.value(x), *order)
    batch, steps = sequences.shape[:2]
    check = IndexCheck(str(node), 0, steps, "the sequence length")
    ends, places = offsets(builder, integers(builder, lengths), [check]).reshaped(batch, 1), np.arange(steps)
    mirrored = applied(builder, Operation.SUB, ends, literal(places + 1))
    sources = chosen(builder, applied(builder, Operation.LESS, mirrored, 0), literal(places), mirrored)
    result = taken(builder, sequences.reshaped(batch, steps, x.size // (batch * steps)), sources)
    restored = builder.transposed(result.reshaped(*sequences.shape), *np.argsort(order).tolist())
    builder.define(node.outputs[0], restored)


def scattered(
    builder: Builder, background: View, places: Value, updates: Value, operation: Operation | None
) -> Value:
    """Rows of `updates`, one for each of the checked `places`, combined into a copy of the background."""
    rows = updates.reshaped(places.size, updates.size // places.size)
    first = Copy.of(background, rows.similar(*background.shape))
    is_long = (
        operation == Operation.ADD and rows.kind == "f32" and sum_type(np.dtype("f4"), places.size) == "f8"
    )
    op = Scatter(
        background=first,
        offsets=places,
        updates=rows,
        operation=operation,
        is_long=is_long,
        output=first.output,
    )
    return builder.add(op)


def _filled(element: Value, size: int) -> View:
    return View.of(element.reshaped()).broadcast((size,))


@lowers("SCATTER_ND")
def scatter_nd(builder: Builder, node: Node) -> None:
    indices, output, updates = node.inputs[0], node.outputs[0], numbers(builder, node.inputs[1])
    places = _addressed(builder, indices, output.shape[: indices.shape[-1]])
    zeros = _filled(literal(0, updates.kind), output.size)
    define_numbers(builder, output, scattered(builder, zeros, places, updates, Operation.ADD))


@lowers("SPARSE_TO_DENSE")
def sparse_to_dense(builder: Builder, node: Node) -> None:
    (indices, _, values, default), output = node.inputs, node.outputs[0]
    places = _addressed(builder, indices, output.shape)
    updates = builder.broadcast(numbers(builder, values), places.shape)
    background = _filled(numbers(builder, default), output.size)
    define_numbers(builder, output, scattered(builder, background, places, updates, None))


@lowers(*_SEGMENTS)
def reduce_segments(builder: Builder, node: Node) -> None:
    """Rows with a negative id go to a spare segment in front."""
    x, output, (operation, function) = numbers(builder, node.inputs[0]), node.outputs[0], _SEGMENTS[node.name]
    ids = applied(builder, Operation.MAXIMUM, integers(builder, node.inputs[1]), -1)
    places = offsets(builder, ids, [IndexCheck(str(node), -1, output.shape[0] - 1, "the segment id")])
    spare = output.size // output.shape[0]
    background = _filled(literal(identity_of(function, output.type), x.kind), spare + output.size)
    define_numbers(
        builder, output, scattered(builder, background, places, x, operation).part(spare, *output.shape)
    )
