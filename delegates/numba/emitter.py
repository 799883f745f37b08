"""Writing kernel calls as words, before the addresses of their buffers are known."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from lite.compiler.ops.base import Op
from lite.compiler.ops.movement import Check
from lite.compiler.values import Buffer, Value
from lite.delegates.numba import code_cache
from lite.delegates.numba.calls.declaration import CallHeader, Family, Kernel, Record, Variant, words_of
from lite.delegates.numba.constants import Packed, shared
from lite.delegates.numba.pages import Slab
from lite.delegates.numba.polling import Poller
from lite.delegates.numba.promises import address_or_promise, fulfil
from lite.delegates.numba.target import Target, core_cache_bytes
from lite.schema import Array

T = TypeVar("T")

# A symbolic address is a word too large to be anything else: a region's number and an offset into it.
SYMBOLIC = 1 << 62
_OFFSET_BITS = 38
_TABLE_OVERHEAD = 800
SCRATCH, WORKSPACE, INSTRUCTIONS = range(3)
"""The regions of which each thread has its own. Each buffer is a further region."""


def symbolic(region: int, offset: int = 0) -> int:
    return SYMBOLIC + (region << _OFFSET_BITS) + (1 << _OFFSET_BITS - 1) + offset


_SCRATCH_START, _WORKSPACE_START = symbolic(SCRATCH), symbolic(WORKSPACE)


def regions_and_offsets(words: Array) -> tuple[Array, Array]:
    regions, offsets = np.divmod(words - SYMBOLIC, 1 << _OFFSET_BITS)
    return regions, offsets - (1 << _OFFSET_BITS - 1)


@functools.cache
def _layout(record: type) -> struct.Struct:
    return struct.Struct("=" + words_of(record))


def encoded(record: Any) -> bytes:
    """A record of `calls`, one word to a field."""
    return _layout(record.__class__).pack(*record)


@functools.cache
def _declared(family: Family[Any], target: Target) -> frozenset[Variant]:
    return frozenset(family.variants(target))


def _declared_address(family: Family[Any], variant: Variant, target: Target) -> int:
    assert variant in _declared(family, target), f"warm-up would miss {family.source} {variant}"
    return address_or_promise(Kernel(family.source, variant), target)


class Pattern:
    """A call of which all but the first `varying` fields are encoded once, for many bands and shapes."""

    __slots__ = ("_head", "_kernel", "_size", "_tail")

    def __init__(self, kernel: int, family: Family[Record], arguments: Record, varying: int) -> None:
        self._kernel, self._size = kernel, family.layout.size
        self._head = _integers(len(CallHeader._fields) + varying).pack
        self._tail = encoded(arguments)[8 * varying :]

    def encoded(self, *first_fields: int) -> bytes:
        return self._head(self._kernel, self._size, *first_fields) + self._tail


@functools.cache
def _integers(count: int) -> struct.Struct:
    return struct.Struct(f"={count}q")


class Emitter:
    def __init__(self, target: Target, weight_bytes: int = 0, *, is_resize: bool = False) -> None:
        self.target = target
        self.cache_bytes = core_cache_bytes()
        self._is_resize = is_resize
        self.slab = Slab(weight_bytes)
        self.calls = bytearray()
        self.instructions = bytearray()
        self.regions: dict[Buffer, int] = {}
        self.windows: dict[Buffer, int] = {}
        """For the buffers of the chain at hand: where in the scratch memory their byte 0 would be."""
        self.rings: dict[Buffer, int] = {}
        """For some of those: after how many rows they wrap round."""
        self.aliases: dict[Buffer, int] = {}
        """For the buffers inside a loop: their addresses, which lie in the loop's output."""
        self.workspace_bytes = 0
        self.constants: dict[Packed, None] = {}
        self.borrowed: dict[int, Array] = {}
        self.faults = Packed.copy_of(np.zeros(2, np.int64))
        self.checks: list[Check] = []
        self.poller: Poller | None = None
        self.own_bytes = 0
        """Of the constants that no other program shares."""
        self._starts: dict[Buffer, int] = {}
        self._remembered: dict[Hashable, Any] = {}
        self._kernels: dict[tuple[Any, ...], int] = {}

    def kernel(self, family: Family[Any], variant: Variant) -> int:
        """Its address, or what `words` makes that."""
        if (family, variant) not in self._kernels:
            self._kernels[family, variant] = _declared_address(family, variant, self.target)
        return self._kernels[family, variant]

    def words(self) -> Array:
        """The calls and then the instructions. The kernels that they need are compiled now."""
        words = np.frombuffer(self.calls + self.instructions, np.int64)
        fulfil(words, self._kernels.values(), self.target)
        return words

    def call(self, family: Family[Record], variant: Variant, arguments: Record) -> None:
        self.calls += family.layout.pack(self.kernel(family, variant), family.layout.size, *arguments)

    def any_of(self, family: Family[Any], variants: Sequence[Variant]) -> Variant:
        """One of several variants that give the same result: the first, unless a resize would compile it."""

        def is_at_hand(variant: Variant) -> bool:
            kernel = Kernel(family.source, variant)
            return self.once(kernel, lambda: code_cache.is_at_hand(kernel, self.target))

        if self._is_resize and (family, variants[0]) not in self._kernels:
            return next(filter(is_at_hand, variants), variants[0])
        return variants[0]

    def pattern(self, family: Family[Record], variant: Variant, arguments: Record, varying: int) -> Pattern:
        return Pattern(self.kernel(family, variant), family, arguments, varying)

    def address(self, value: Value) -> int:
        buffer = value.buffer
        if buffer in self.windows:
            return _SCRATCH_START + self.windows[buffer] + value.offset
        if buffer in self.aliases:
            return self.aliases[buffer] + value.offset
        if buffer not in self._starts:
            self._starts[buffer] = self._start_of(buffer)
        return self._starts[buffer] + value.offset

    def _start_of(self, buffer: Buffer) -> int:
        if (load := buffer.constant) is not None:
            return self.keep(shared(buffer.key, "as is", lambda: Packed.copy_of(load())))
        return symbolic(self.regions.setdefault(buffer.home or buffer, INSTRUCTIONS + 1 + len(self.regions)))

    def exact_address(self, value: Value) -> int:
        """For a kernel that reads no byte beyond the value: a constant then stays where the model has it."""
        if (load := value.buffer.constant) is None:
            return self.address(value)
        array = self.once((value.buffer, "in place"), lambda: np.ascontiguousarray(load()))
        self.borrowed[id(array)] = array
        return Packed(array).address + value.offset

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A primitive is emitted once for each band, but works out its constants once."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        remembered: T = self._remembered[key]
        return remembered

    def keep(self, packed: Packed) -> int:
        """The address of a constant, which now lives as long as the program."""
        self.constants[packed] = None
        return packed.address

    def table(self, key: Hashable, compute: Callable[[], Array]) -> int:
        """The address of a constant that is this program's own."""
        if key not in self._remembered:
            packed = Packed.copy_of(compute())
            self._remembered[key] = self.keep(packed)
            self.own_bytes += packed.nbytes + _TABLE_OVERHEAD
        address: int = self._remembered[key]
        return address

    def noted_table(self, op: Op, name: str, compute: Callable[[], Array]) -> int:
        """The address of a constant that does not depend on shapes."""
        if name not in op.notes:
            op.notes[name] = Packed.copy_of(compute())
        return self.keep(op.notes[name])

    def workspace(self, nbytes: int) -> int:
        """Memory for the duration of one call."""
        if nbytes > self.workspace_bytes:
            self.workspace_bytes = nbytes
        return _WORKSPACE_START

    def instruction_list(self, instructions: Sequence[Any]) -> int:
        address = symbolic(INSTRUCTIONS, len(self.instructions))
        self.instructions += b"".join(map(encoded, instructions))
        return address

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[bytearray]:
        """The calls that are emitted meanwhile, for a kernel that runs other kernels."""
        outer, self.calls = self.calls, bytearray()
        try:
            yield self.calls
        finally:
            self.calls = outer

    def nested(self, *parts: bytes | bytearray) -> list[int]:
        """Keep these words for a kernel to walk: where each part begins, and where the last ends."""
        first = symbolic(INSTRUCTIONS, len(self.instructions))
        bounds = [first]
        for part in parts:
            self.instructions += part
            bounds.append(bounds[-1] + len(part))
        return bounds

    def patience(self) -> int:
        """For a loop that polls."""
        self.poller = self.poller or Poller()
        return self.poller.words.address

    def fault_code(self, check: Check | None) -> int:
        """What a kernel writes to `faults`, with a bad index, to have that reported."""
        if check is None:
            return 0
        self.checks.append(check)
        return len(self.checks)
