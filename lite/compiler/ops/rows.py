"""Ops along one axis. Unless it says otherwise, the source is [row, column]."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lite.compiler.expressions import Operation
from lite.compiler.ops.base import Unary
from lite.compiler.values import Value
from lite.schema import Array


@dataclass(eq=False, kw_only=True)
class Softmax(Unary):
    factor: float = 1.0
    """What the source is multiplied by first. It is not negative."""


@dataclass(eq=False, kw_only=True)
class TabledSoftmax(Unary):
    """From int16 to int16, in TFLite's fixed-point steps."""

    exponentials: Value
    """For each distance from the row's largest value. The last serves all that are farther."""
    reciprocals: Value
    """Of 2**16 numbers from 1 up to 2."""

    @property
    def inputs(self) -> Sequence[Value]:
        return [self.source, self.exponentials, self.reciprocals]


@dataclass(eq=False, kw_only=True)
class LayerNorm(Unary):
    epsilon: float
    gains: Array
    offsets: Array


@dataclass(eq=False, kw_only=True)
class RmsNorm(Unary):
    """A layer norm that takes the mean to be 0."""

    epsilon: float
    gains: Array
    offsets: Array


@dataclass(eq=False, kw_only=True)
class ArgMax(Unary):
    factor: float = 1.0
    """-1 finds the minimum."""


@dataclass(eq=False, kw_only=True)
class Reduce(Unary):
    """The middle axis of [row, reduced, column], to floats, times `factor`."""

    operation: str
    """"sum", "max" or "min"."""
    factor: float = 1.0


@dataclass(eq=False, kw_only=True)
class Accumulate(Unary):
    """Along the middle axis of [row, step, column], in order and in 64 bits.

    The output has the source's kind, and holds the total after every step, or after the last one only.
    """

    operation: Operation
    """ADD, MUL, MINIMUM or MAXIMUM."""


@dataclass(eq=False, kw_only=True)
class RowProducts(Unary):
    """The dot products of [batch, row, column] with [row, column], from "i16" to "i32", which wraps round."""

    weights: Value
    bias: Value | None

    @property
    def inputs(self) -> Sequence[Value]:
        return [self.source, self.weights, *([self.bias] if self.bias else [])]


@dataclass(eq=False, kw_only=True)
class Hadamard(Unary):
    """The Walsh-Hadamard transform of each row, whose length is a power of two, times `factor`."""

    factor: float


@dataclass(eq=False, kw_only=True)
class RealFourier(Unary):
    """Of each row, cut or padded to `length`, a power of two."""

    length: int
