"""The rotations that quantizers put before 4-bit layers: a custom operator, or a dense layer."""

from __future__ import annotations

import math

import numpy as np

from lite.compiler.lowering.builder import Builder, lowers
from lite.compiler.lowering.layers import fully_connected
from lite.compiler.ops.rows import Hadamard
from lite.compiler.values import Value
from lite.core import Node
from lite.schema import Array, TensorType

_SMALLEST_MATRIX = 16
"""A smaller one is as quick as a product."""


def _rotation(builder: Builder, node: Node, size: int, factor: float) -> Hadamard:
    x = builder.value(node.inputs[0])
    source = x.reshaped(x.size // size, size)
    return Hadamard(source=source, factor=factor, output=Value.new(source.shape))


@lowers("aeq.hadamard_rotation")
def rotation(builder: Builder, node: Node) -> None:
    size = int(node.options["hadamard_size"])
    builder.define(node.outputs[0], builder.add(_rotation(builder, node, size, 1 / math.sqrt(size))))


def _is_hadamard(matrix: Array) -> bool:
    """Whether it is a multiple of Sylvester's. The smallest corner comes first, where most matrices fail."""
    for half in (1 << level for level in range(len(matrix).bit_length() - 1)):
        (corner, right), (below, across) = (
            np.hsplit(rows, 2) for rows in np.vsplit(matrix[: 2 * half, : 2 * half], 2)
        )
        if not all(np.array_equal(corner, block) for block in (right, below, -across)):
            return False
    return bool(np.isfinite(matrix[0, 0]))


def _spells_a_rotation(node: Node) -> bool:
    x, weights = node.inputs[:2]
    return (
        x.type == weights.type == node.outputs[0].type == TensorType.FLOAT32
        and weights.is_constant
        and weights.shape[0] == weights.shape[1] >= _SMALLEST_MATRIX
        and weights.shape[0].bit_count() == 1
        and node.operand(2) is None
        and node.options.fused_activation_function == "NONE"
        and _is_hadamard(weights.data)
    )


@lowers("FULLY_CONNECTED", when=_spells_a_rotation)
def dense_rotation(builder: Builder, node: Node) -> None:
    matrix = node.inputs[1].data
    if result := builder.offer(_rotation(builder, node, len(matrix), float(matrix[0, 0]))):
        builder.define(node.outputs[0], result)
    else:
        fully_connected(builder, node)
