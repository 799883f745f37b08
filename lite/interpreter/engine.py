"""Allocating and running the subgraphs of one model, one call at a time.

`Interpreter`, `SignatureRunner`, `EntryPoint` and `Invocation` are four ways to ask the engine for that.
"""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from lite import affinity
from lite.core import OpResolver, Subgraph, Tensor
from lite.core.shared_state import SharedState
from lite.core.storage import release_pages
from lite.errors import StateError
from lite.interpreter import blas, tensor_io
from lite.interpreter.arguments import deadline_after
from lite.interpreter.builder import build_subgraphs
from lite.schema import Array, Model
from lite.schema.outline import outline

_CLOSED = threading.Lock()
"""Always held. A closed engine takes it for its lock, so that calls need no second check."""
_CLOSED.acquire()
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
_log = logging.getLogger("lite.interpreter")


class Engine:
    """`run` and `close` take the lock themselves. For the other methods, the caller holds `exclusive()`."""

    def __init__(self, model: Model, resolver: OpResolver, shared: SharedState) -> None:
        self.model = model
        self.shared = shared
        shared.metadata = model.metadata
        self.subgraphs: list[Subgraph] = []
        self.lock = threading.Lock()
        self._blas_threads: int | None = None
        self._once_allocated: set[int] = set()
        self._is_plain = shared.cpu_affinity is None and not model.lacks_weights
        self._finalizer = weakref.finalize(self, _free, self.subgraphs, shared)
        self._finalizer.atexit = False  # a daemon thread may still be running in our memory then
        _engines.add(self)
        build_subgraphs(model, resolver, shared, self.subgraphs)

    @property
    def is_closed(self) -> bool:
        return self.lock is _CLOSED

    def exclusive(self) -> threading.Lock:
        """The lock, for a `with`, which unlike `acquire` cannot lose it to Ctrl-C.

        Two threads that pass the check at once merely run one after the other.
        """
        lock = self.lock
        if lock.locked():
            if lock is _CLOSED:
                raise StateError("the interpreter is closed", remedy="Make a new one.", where=self.model.name)
            raise StateError(
                "the interpreter is busy with another call",
                remedy="Give each thread an interpreter of its own; they can share one lite.Model.",
                where=self.model.name,
            )
        return lock

    def run(
        self,
        subgraph: Subgraph,
        inputs: Mapping[Tensor, Array],
        outputs: Iterable[Tensor],
        timeout: float | None = None,
    ) -> list[Array]:
        """Resize, allocate, set, invoke and read, with no other call in between."""
        with self.exclusive():
            self.shared.deadline = None
            self.feed(subgraph, inputs)
            self.invoke_within(subgraph, timeout)
            return [tensor.data.copy() for tensor in outputs]

    def feed(self, subgraph: Subgraph, inputs: Mapping[Tensor, Array]) -> None:
        """Resize the inputs to fit their values, allocate, and copy the values in."""
        for tensor, value in inputs.items():
            subgraph.ResizeInputTensor(tensor, value.shape)
        if not subgraph.segments:
            self.allocate([subgraph])
        for tensor, value in inputs.items():
            if not tensor.overwrite(value):
                tensor_io.write(subgraph, tensor, value)

    def allocated(self) -> list[Subgraph]:
        return [subgraph for subgraph in self.subgraphs if subgraph.segments]

    def allocate(self, subgraphs: Sequence[Subgraph]) -> None:
        if not all(subgraph.segments for subgraph in subgraphs):
            self.unwind()
            for subgraph in subgraphs:
                subgraph.AllocateTensors()
                if subgraph.index not in self._once_allocated and self.model.content is not None:
                    self._once_allocated.add(subgraph.index)
                    release_pages(self.model.content)  # much of what has been read is not needed again
            self._blas_threads = blas.bound_for(self.subgraphs, self.shared.num_threads)
            _log.info("%s: allocated, for %d thread(s)", self.model.name, self.shared.num_threads)

    def invoke(self, subgraph: Subgraph) -> None:
        """Run until `shared.deadline`, which the caller has set or cleared."""
        try:
            if self._is_plain and self._blas_threads is None:
                subgraph.Invoke()
                return
            self.model.require_weights()
            with affinity.pinned(self.shared.cpu_affinity):
                if self._blas_threads is None:
                    subgraph.Invoke()
                else:
                    blas.run_bounded(subgraph.Invoke, self._blas_threads)
        except BaseException:
            self.unwind()
            raise

    def invoke_within(self, subgraph: Subgraph, timeout: float | None) -> None:
        """`invoke` on the tensors' own storage, by the shortcut if there is one."""
        self.shared.deadline = None if timeout is None else deadline_after(timeout)
        if timeout is not None or subgraph.index:
            self.invoke(subgraph)
        else:
            (self.shared.shortcut or self._invoke_primary)()

    def _invoke_primary(self) -> None:
        self.invoke(primary := self.subgraphs[0])
        if self._is_plain and self._blas_threads is None:
            self.shared.shortcut = primary.shortcut()

    def start_over(self) -> None:
        """After a change of a setting: delegates choose again, and all kernels prepare again."""
        allocated = self.allocated()
        for subgraph in self.subgraphs:
            subgraph.invalidate()
            subgraph.delegation.start_over()
        self.allocate(allocated)

    def unwind(self) -> None:
        """Forget what an earlier call left: its deadline, and its marks if Ctrl-C or a fork cut it short."""
        self.shared.unwind()
        for subgraph in self.subgraphs:
            subgraph.unwind()

    def close(self) -> None:
        if not self.is_closed:
            with self.exclusive():
                self.lock = _CLOSED
                self._finalizer()

    def forget_weights(self) -> None:
        """After `close`: keep only the model's outline, and so no view of its bytes."""
        self.model = outline(self.model)
        for subgraph, definition in zip(self.subgraphs, self.model.subgraphs, strict=True):
            subgraph.redefine(definition)


class EngineOwner(Protocol):
    """An `Interpreter`, to the modules that it imports."""

    _engine: Engine
    experimental_compress_quantization_zero_points: bool


def engine_of(interpreter: EngineOwner) -> Engine:
    """For lite's own tools. The engine is no part of the public API."""
    return interpreter._engine


def _free(subgraphs: Iterable[Subgraph], shared: SharedState) -> None:
    for subgraph in subgraphs:
        subgraph.close()
    shared.close()


def _after_fork() -> None:
    """A call that another thread was making does not go on in the child."""
    for engine in _engines:
        if not engine.is_closed and engine.lock.locked():
            engine.lock = threading.Lock()
            engine.unwind()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
