"""What ops compute on: buffers, the dense values that lie in them, and strided views of those."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from lite.schema import Array, Shape

KIND_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "u8": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8}
"""A *kind* is a storage type."""


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def rounded_up(count: int, size: int) -> int:
    return count + -count % size


def dense_strides(shape: Shape) -> Shape:
    strides, stride = [], 1
    for side in reversed(shape):
        strides.append(stride)
        stride *= side
    return tuple(reversed(strides))


class Storage(Protocol):
    @property
    def data(self) -> Array: ...


class Holder(Protocol):
    array: Array | None


@dataclass(eq=False)
class HeldStorage:
    """Its `data` stays good for as long as the holder has that very array, which is quicker to ask."""

    holder: Holder

    @property
    def data(self) -> Array:
        raise NotImplementedError


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory that is written once in a run. Unless it is constant or outside, the back end places it."""

    nbytes: int
    constant: Callable[[], Array] | None = None
    key: Hashable = None
    """For a constant that never changes: what identifies it in caches."""
    outside: Storage | None = None
    """For the partition's inputs and outputs: the tensor, whose storage may move between runs."""
    is_state: bool = False
    """Whether it is written for later runs to read."""
    home: Buffer | None = None
    """A buffer that is written when this one has been read for the last time, and best takes its place."""


class Value(NamedTuple):
    """A C-contiguous tensor somewhere in a buffer.

    A computed int8 tensor is held as "u8", with 128 added to its values and its zero point, so that 8-bit
    ops have one form. Types that only get moved about have the integer kind of their size.
    """

    buffer: Buffer
    shape: Shape
    kind: str
    scale: float = 1.0
    zero_point: int = 0
    offset: int = 0

    @staticmethod
    def new(shape: Sequence[int], kind: str = "f32", scale: float = 1.0, zero_point: int = 0) -> Value:
        return Value(Buffer(math.prod(shape) * KIND_BYTES[kind]), tuple(shape), kind, scale, zero_point)

    @staticmethod
    def of(array: Array, kind: str = "f32") -> Value:
        return Value(Buffer(array.nbytes, lambda: array), array.shape, kind)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return KIND_BYTES[self.kind]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * KIND_BYTES[self.kind]

    @property
    def array(self) -> Array | None:
        """The contents, if they are known while compiling."""
        if self.buffer.constant is None:
            return None
        first = self.offset // self.itemsize
        return self.buffer.constant().reshape(-1)[first : first + self.size].reshape(self.shape)

    def reshaped(self, *shape: int) -> Value:
        assert math.prod(shape) == self.size
        return Value(self.buffer, shape, self.kind, self.scale, self.zero_point, self.offset)

    def part(self, first: int, *shape: int) -> Value:
        """The elements from number `first` on, in this shape."""
        assert 0 <= first <= self.size - math.prod(shape)
        return self._replace(shape=shape, offset=self.offset + first * self.itemsize)

    def similar(self, *shape: int) -> Value:
        """A new value of the same kind and quantization."""
        return Value.new(shape, self.kind, self.scale, self.zero_point)


class View(NamedTuple):
    """Elements of a value at regular strides, which are counted in elements."""

    value: Value
    shape: Shape
    strides: Shape
    first: int = 0

    @staticmethod
    def of(value: Value) -> View:
        return View(value, value.shape, dense_strides(value.shape))

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = (tuple(sides[axis] for axis in order) for sides in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def broadcast(self, shape: Shape) -> View:
        own = (0 if side == 1 else stride for side, stride in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(self.shape)), *own))

    def sliced(self, index: Sequence[int | slice | None]) -> View:
        """As NumPy's indexing, but with an axis of 1 for an integer, and none for None."""
        keys = [key for key in index if key is not None]
        first, shape, strides = self.first, [], []
        keys += [slice(None)] * (len(self.shape) - len(keys))
        for side, stride, key in zip(self.shape, self.strides, keys, strict=True):
            start, count, step = _chosen(key, side)
            first += start * stride
            shape.append(count)
            strides.append(stride * step if count > 1 else 0)
        return View(self.value, tuple(shape), tuple(strides), first)

    def merged(self) -> View:
        """The same elements in the same order, along as few axes as can be."""
        shape: list[int] = []
        strides: list[int] = []
        for side, stride in zip(self.shape, self.strides, strict=True):
            if shape and strides[-1] == side * stride:
                shape[-1], strides[-1] = shape[-1] * side, stride
            elif side > 1:
                shape.append(side)
                strides.append(stride)
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    @property
    def extent(self) -> tuple[int, int]:
        """The value's bytes from the first that it has to the one after the last."""
        reaches = [(side - 1) * stride for side, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return (self.first + low) * self.value.itemsize, (self.first + high + 1) * self.value.itemsize

    @property
    def is_dense(self) -> bool:
        pairs = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(side == 1 or stride == dense for side, stride, dense in pairs)


def _chosen(key: int | slice, side: int) -> tuple[int, int, int]:
    """The first position, their number and their step. Plain arithmetic keeps a free side free."""
    if not isinstance(key, slice):
        return key % side, 1, 1
    start, stop = key.start or 0, side if key.stop is None else key.stop
    if key.step in (None, 1) and 0 <= start <= stop:
        return min(start, side), min(stop, side) - min(start, side), 1
    chosen = range(side)[key]
    return chosen.start, len(chosen), chosen.step
