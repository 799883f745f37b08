"""A tensor of a subgraph: its description and its storage."""

from __future__ import annotations

import enum
import math
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy import ndarray  # Python cannot speed up `np.ndarray`, since the module has a `__getattr__`

from lite import limits
from lite.core.memory import Ledger, Purpose
from lite.core.spec import TensorSpec, ValueNotKnown
from lite.core.storage import aligned_array, idle_array, release_pages
from lite.errors import NodeError, ShapeError, StateError, quoted
from lite.schema import Array, Shape, TensorDef

_LARGEST_DIMENSION = 2**31 - 1


class AllocationType(enum.Enum):
    """Where a tensor's storage comes from, by TFLite's names."""

    MMAP_RO = "a constant in the model's bytes"
    ARENA_RW = "placed by AllocateTensors"
    ARENA_RW_PERSISTENT = "a variable, kept between runs"
    DYNAMIC = "storage of its own, made when it is resized"
    PERSISTENT_RO = "computed while preparing"


_DYNAMIC = AllocationType.DYNAMIC
"""Looking up a member is slow."""


class _Identity:
    """Makes an array a dictionary key, by identity. Holding the array keeps that identity unique."""

    __slots__ = ("_held",)

    def __init__(self, held: object) -> None:
        self._held = held

    def __hash__(self) -> int:
        return id(self._held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._held is self._held


TensorState = tuple[Shape, AllocationType, Callable[[], Array] | None]


class Tensor(TensorSpec):
    """Its storage is C-contiguous. It may move when the graph is prepared, so read `data` on each run."""

    __slots__ = (
        "_compute",
        "_counted",
        "_data",
        "_fetch",
        "_ledger",
        "allocation_type",
        "buffer_handle",
        "constant_key",
        "data_is_stale",
        "definition",
        "delegate",
        "index",
        "widened_from",
    )

    def __init__(self, index: int, definition: TensorDef, ledger: Ledger | None = None) -> None:
        super().__init__(definition.type, definition.shape, definition.quantization)
        self.index = index
        self.definition = definition
        self.allocation_type = AllocationType.ARENA_RW
        self.constant_key: Hashable = None
        """Equal for constants that are the same, across subgraphs and interpreters: a key for caches."""
        self.widened_from: Tensor | None = None
        """For float32 weights that are computed while preparing: the smaller constant with their values."""
        self.delegate: Any = None
        """The delegate that owns `buffer_handle`."""
        self.buffer_handle: Any = None
        self.data_is_stale = False
        """Whether the value is behind `buffer_handle`. Reading `data` then fetches it."""
        self._ledger = ledger or Ledger()
        self._counted: tuple[Purpose, int] | None = None
        self._data: Array | None = None
        self._compute: Callable[[], Array] | None = None
        self._fetch: Callable[[], None] | None = None
        if definition.buffer is not None:
            self.allocation_type = AllocationType.MMAP_RO
            self.constant_key = (_Identity(definition.buffer), self.type, self.shape, self.quantization)
            if definition.sparsity is not None:
                self.constant_key = _Identity(definition)
            self._compute = definition.constant
        elif definition.is_variable:
            self.allocation_type = AllocationType.ARENA_RW_PERSISTENT

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def is_variable(self) -> bool:
        return self.definition.is_variable

    @property
    def is_constant(self) -> bool:
        """Whether the value never changes: it is in the model, or computed from such values alone."""
        return self.constant_key is not None

    @property
    def is_known(self) -> bool:
        return self._compute is not None

    @property
    def has_data(self) -> bool:
        return self._data is not None or self._compute is not None

    @property
    def value(self) -> Array:
        if self._compute is None:
            raise ValueNotKnown(f"the value of {self} is not known before the run")
        return self.data

    @property
    def data(self) -> Array:
        """The storage itself, not a copy."""
        if self.data_is_stale:
            self.fetch()
        if self._data is None:
            if self._compute is None:
                raise StateError(
                    f"{self} has no storage now",
                    remedy="Only constants have values while preparing; read the others while invoking.",
                )
            stored = self.definition
            if stored.buffer is None or stored.sparsity or self.type.bits < 8:
                self._count("constant")
            self._data = self._compute()
        return self._data

    def assign(self, value: Array) -> None:
        """Copy `value` in, casting it. A dynamic tensor takes its shape; any other must have it."""
        if self.is_dynamic:
            self.resize(value.shape)
        elif value.shape != self.shape:
            raise ShapeError(f"a value of shape {list(value.shape)} was computed for {self}")
        self.data_is_stale = False
        data = self.data
        if value.dtype == data.dtype:
            data[...] = value
        else:
            with np.errstate(all="ignore"):  # overflow is a result here, as it is in C++
                data[...] = value

    def make_dynamic(self) -> None:
        """From a kernel's `prepare`: the shape will be known only when the node has run."""
        self.place(None)
        self.allocation_type, self.is_dynamic = AllocationType.DYNAMIC, True

    def make_known(self, value: Array | Callable[[], Array], constant_key: Hashable = None) -> None:
        """From a kernel's `prepare`: the value needs no run. A function is called when it is first read."""
        if self.is_variable:
            raise NodeError(f"it makes the variable {self} a constant", remedy="Convert the model again.")
        self.place(None)
        if not callable(value):
            self._count("constant")
        self.allocation_type, self.is_dynamic = AllocationType.PERSISTENT_RO, False
        self._compute, self.constant_key = value if callable(value) else value.view, constant_key

    def release(self) -> None:
        """Give back the memory of a constant that a delegate has copied. It can still be read later."""
        if self.is_constant:
            self.place(None)
            if self.definition.buffer is not None:
                release_pages(self.definition.buffer)

    def fits(self, shape: Shape) -> bool:
        """Whether `shape` differs from the model's only in the dimensions that the model leaves free."""
        signature = self.definition.shape_signature
        return len(shape) == len(signature) and all(
            declared in (-1, side) for declared, side in zip(signature, shape, strict=True)
        )

    # The rest is for the runtime; kernels and delegates go through the context.

    def overwrite(self, value: object, most_bytes: int = sys.maxsize) -> bool:
        """Copy `value` in if it is an array just like the storage, and say whether it was."""
        data = self._data
        if data is None or self._compute is not None or type(value) is not ndarray:
            return False
        if value.dtype != data.dtype or value.shape != self.shape or value.nbytes > most_bytes:
            return False
        data[...] = value
        self.data_is_stale = False
        return True

    def snapshot(self, most_bytes: int = sys.maxsize) -> Array | None:
        """A copy of the value if it is an array that lies in the storage now."""
        data = self._data
        if data is None or self.data_is_stale or not self.shape or data.nbytes > most_bytes:
            return None
        return data.__copy__()  # a quarter quicker than `copy`

    def resize(self, shape: Shape) -> None:
        if shape != self.shape:
            self.check_shape(shape)
            if self._data is not None or self.data_is_stale:
                self.place(None)
            self.shape = shape
        if self.is_dynamic:
            self.allocate()

    def allocate(self) -> None:
        """Give the tensor storage of its own, unless it has some."""
        if not self.has_data:
            self._count("dynamic" if self.is_dynamic else "arena")
            # A caller may lend its own storage for every run, as for the caches of a decoder.
            is_first = not self.is_dynamic and self.shape == self.definition.shape
            self._data = (idle_array if is_first else aligned_array)(self.shape, self.dtype)

    def place(self, storage: Array | None) -> None:
        """Use storage that is counted elsewhere, or none."""
        self._data, self.data_is_stale = storage, False
        self._uncount()

    def swap(self, storage: Array | None) -> Array | None:
        """Use the caller's storage for a while. Returns what is to be swapped back in afterwards."""
        own, self._data = self._data, storage
        return own

    def elements(self) -> list[Any]:
        """Those of a known value, in one list."""
        elements: list[Any] = self.data.ravel().tolist()
        return elements

    def shape_key(self) -> Hashable:
        """What preparing a node that reads it depends on."""
        if self._compute is not None:
            return self.shape, self.data.tobytes()
        return (self.shape, None) if self.is_dynamic else self.shape

    def state(self) -> TensorState:
        """What preparing its writer has decided."""
        return self.shape, self.allocation_type, self._compute

    def restore(self, state: TensorState) -> None:
        if state[1] is _DYNAMIC:
            self._compute = None
            self.make_dynamic()
            return
        if self._data is not None and state != self.state():
            self.place(None)
        self.shape, self.allocation_type, self._compute = state
        self.is_dynamic = False

    def forget_preparation(self) -> None:
        """Undo `make_dynamic` and `make_known`, since the next `prepare` may decide otherwise."""
        if (self.is_dynamic or self._compute is not None) and not self.is_constant:
            self.place(None)
            self.is_dynamic, self._compute = False, None
            self.allocation_type = (
                AllocationType.ARENA_RW_PERSISTENT if self.is_variable else AllocationType.ARENA_RW
            )

    def redefine(self, definition: TensorDef) -> None:
        """When the interpreter has closed: keep no reference to the model, only this description."""
        self.definition, self.quantization = definition, definition.quantization
        self._data = self._compute = self.constant_key = None

    def attach(self, delegate: object, handle: object, fetch: Callable[[], None] | None) -> None:
        self.delegate, self.buffer_handle, self._fetch = delegate, handle, fetch
        self.data_is_stale = False

    def fetch(self) -> None:
        """Bring a stale value back from behind the buffer handle."""
        if not self.data_is_stale:
            return
        if self._fetch is None:
            raise StateError(
                f"{self} is marked stale but has no buffer handle", remedy="Call SetBufferHandle first."
            )
        self.data_is_stale = False  # first, because the delegate writes through `data`
        try:
            self._fetch()
        except BaseException:
            self.data_is_stale = True
            raise

    def _count(self, purpose: Purpose) -> None:
        self._uncount()
        counted = (purpose, self.nbytes)
        self._ledger.take(*counted)
        self._counted = counted

    def _uncount(self) -> None:
        if (counted := self._counted) is not None:
            self._counted = None
            self._ledger.give_back(*counted)

    def check_shape(self, shape: Shape) -> None:
        if len(shape) > limits.rank:
            limits.enforce("rank", len(shape), f"the new rank of {self}")
        if shape and not 0 <= min(shape) <= max(shape) <= _LARGEST_DIMENSION:
            raise ShapeError(
                f"{self} cannot take the shape {list(shape)}",
                remedy=f"Each dimension must be from 0 to {_LARGEST_DIMENSION}.",
            )
        # Empty axes count as 1: NumPy cannot even describe an empty array whose other axes are huge.
        if (extent := math.prod(filter(None, shape)) * self.type.dtype.itemsize) > limits.tensor_bytes:
            limits.enforce("tensor_bytes", extent, f"the byte size of {self} at shape {list(shape)}")

    def __repr__(self) -> str:
        name = f" {quoted(self.name)}" if self.name else ""
        return f"tensor {self.index}{name} {super().__repr__()}"
