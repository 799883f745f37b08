"""A compiled partition: its calls, its memory, and running it in one native call."""

from __future__ import annotations

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from lite import limits
from lite.compiler.values import Buffer, HeldStorage, Holder, Storage, rounded_up
from lite.core import SLACK, Context, Lifetime, ProfileEvent, Tensor, aligned_array, plan_arena
from lite.delegates.numba.arena import Arena
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.emit.loop import unless_stopped
from lite.delegates.numba.emitter import (
    INSTRUCTIONS,
    SCRATCH,
    SYMBOLIC,
    WORKSPACE,
    Emitter,
    regions_and_offsets,
)
from lite.delegates.numba.launcher import Launcher, kernels_to_launch
from lite.delegates.numba.residency import release_llvm
from lite.delegates.numba.schedule import Step
from lite.delegates.numba.target import Target
from lite.delegates.partition import Calls, RepeatableRun
from lite.schema import Array

_PAGE = 4096
_CYCLES_BETWEEN_PAUSES = 400_000
"""Shorter steps run together, so that looking whether to stop costs next to nothing."""
_STEP_BYTES, _PROGRAM_BYTES = 500, 8000
_LARGE_WEIGHTS = 32 << 20
"""Beside these, memory is scarce enough to spend a few milliseconds on."""
_WHAT = "the byte size of a partition's memory"


class _Border:
    """A tensor of the subgraph, and the words of the program that hold addresses in it."""

    __slots__ = ("bound", "offsets", "positions", "storage")

    def __init__(self, storage: Storage, positions: Array, offsets: Array) -> None:
        self.storage, self.positions, self.offsets = storage, positions, offsets
        self.bound: Callable[[], Array | None] = _nothing
        """Weak, so that a program which is kept for its shape keeps no tensors alive."""


def _nothing() -> None:
    return None


class Program(RepeatableRun):
    in_place: Sequence[tuple[Storage, Storage]] = ()
    """As the graph's."""

    def __init__(
        self,
        steps: Sequence[Step],
        target: Target,
        context: Context,
        arena: Arena,
        *,
        is_resize: bool = False,
    ) -> None:
        self._context, self._arena, self._generation = context, arena, -1
        self._labels = [[(part.op.name, part.op.nodes) for part in step.chain] for step in steps]
        self._threads = max((step.threads for step in steps), default=1)
        lifetimes = _lifetimes(steps)
        if sum(lifetime.size for lifetime in lifetimes.values()) > limits.arena_bytes:
            # Now, because emitting takes long for what is far too large.
            limits.enforce("arena_bytes", plan_arena(list(lifetimes.values())).size, _WHAT)
        weight_bytes = sum(part.weight_bytes for step in steps for part in step.chain)
        if is_large := weight_bytes > _LARGE_WEIGHTS and not is_resize:
            release_llvm()  # packing the weights is the peak
        code = Emitter(target, weight_bytes, is_resize=is_resize)
        phases, tasks, scratch_bytes = [0], [0], 0
        for step in steps:
            for task in range(step.tasks):
                is_guarded = code.poller and step.chain[-1].output.buffer.is_state
                with unless_stopped(code) if is_guarded else contextlib.nullcontext():
                    scratch_bytes = max(scratch_bytes, step.emit(code, task))
                tasks.append(len(code.calls))
            phases.append(len(tasks) - 1)
        for family in kernels_to_launch(self._threads, pauses := _pauses(steps)):
            code.kernel(family, ())  # so that all are compiled together
        self._faults, self._checks = code.faults.array.data, code.checks
        self._may_fault = bool(code.checks or code.poller)  # a loop that is stopped leaves a fault too
        self._memory, self._borrowed = [*code.constants, code.faults], code.borrowed
        table = self._link(code, lifetimes, scratch_bytes)
        self._move_in()
        for block in (*code.constants, table):
            context.ReportMemory(block, block.nbytes)
        self._launcher = Launcher(table, phases, tasks, target, context, code.poller)
        if is_large:
            release_llvm()  # loading the kernels has mapped it again
        self._start = self._launcher.starter(pauses)
        self.nbytes = 2 * table.nbytes + code.own_bytes + _STEP_BYTES * len(steps) + _PROGRAM_BYTES
        """About what keeping it costs, without the weights and the arena, which other shapes share."""

    def __call__(self) -> None:
        if self._generation != self._arena.generation:
            self._move_in()
        for border in self._borders:
            if border.storage.data is not border.bound():
                self._bind(border)
        for holder, array in self._held:
            if holder.array is not array:
                self._bind_held()
                break
        self._checked(self._start if self._context.profiler is None else self._run_timed)

    def calls(self) -> Calls | None:
        if not all(isinstance(border.storage, Tensor) for border in self._borders):
            return None  # such a storage is made anew for each run
        if any(holder.array is not array for holder, array in self._held):
            return None  # the run has given a variable another shape
        return [functools.partial(self._checked, self._start) if self._may_fault else self._start]

    def _checked(self, start: Callable[[], None]) -> None:
        self._faults[0] = 0
        start()
        if self._faults[0]:
            code, index = self._faults
            raise self._checks[code - 1].error(index)

    def _link(self, code: Emitter, lifetimes: dict[Buffer, Lifetime], scratch_bytes: int) -> Packed:
        """Place the buffers, and make each thread's copy of the calls."""
        words = code.words()
        self._words = aligned_array((self._threads, len(words)), words.dtype)
        self._words[:] = words
        table = Packed(self._words)

        offsets, arena_bytes = plan_arena(list(lifetimes.values()))
        scratch_bytes += -scratch_bytes % _PAGE + SLACK
        # Whole pages, so that one thread's prefetching does not take lines from its neighbour.
        private_bytes = rounded_up(scratch_bytes + code.workspace_bytes, _PAGE) + _PAGE
        self._arena_bytes = arena_bytes + self._threads * private_bytes
        limits.enforce("arena_bytes", self._arena_bytes, _WHAT)
        places = dict(zip(lifetimes, offsets, strict=True))
        # Until the program moves in, what lies in the arena has its offset there as its address.
        bases = np.zeros((self._threads, INSTRUCTIONS + 1 + len(code.regions)), np.int64)
        for thread, own in enumerate(bases):
            own[SCRATCH] = arena_bytes + thread * private_bytes
            own[WORKSPACE] = own[SCRATCH] + scratch_bytes
            own[INSTRUCTIONS] = table.address + thread * words.nbytes + len(code.calls)
        bases[:, INSTRUCTIONS + 1 :] = [places.get(buffer, 0) for buffer in code.regions]

        positions = np.flatnonzero(words >= SYMBOLIC)
        regions, within = regions_and_offsets(words[positions])
        self._words[:, positions] = bases[:, regions] + within
        is_inside = np.array([True, True, False, *(buffer.outside is None for buffer in code.regions)])
        self._in_arena, self._arena_address = positions[is_inside[regions]], 0
        order = np.argsort(regions)
        ends = np.bincount(regions, minlength=len(is_inside)).cumsum().tolist()
        owned: dict[int, tuple[Storage, list[Array]]] = {}  # a state is read and written as two buffers
        for buffer, region in code.regions.items():
            if buffer.outside is not None:
                _, parts = owned.setdefault(id(buffer.outside), (buffer.outside, []))
                parts.append(order[ends[region - 1] : ends[region]])
        self._borders: list[_Border] = []
        self._held_borders: list[tuple[Holder, _Border]] = []
        for storage, parts in owned.values():
            own = parts[0] if len(parts) == 1 else np.concatenate(parts)
            border = _Border(storage, positions[own], within[own])
            if isinstance(storage, HeldStorage):
                self._held_borders.append((storage.holder, border))
            else:
                self._borders.append(border)
        self._held: list[tuple[Holder, object]] = [(holder, _nothing) for holder, _ in self._held_borders]
        """With the arrays that they are bound to."""
        return table

    def _move_in(self) -> None:
        self._arena.reserve(self._arena_bytes, self._context)
        address = self._arena.block.address
        moved = self._words[:, self._in_arena] + (address - self._arena_address)
        # In one statement, which Ctrl-C cannot cut in two.
        self._words[:, self._in_arena], self._arena_address = moved, address
        self._generation = self._arena.generation

    def _bind(self, border: _Border) -> None:
        border.bound = _nothing
        array = border.storage.data
        self._words[:, border.positions] = array.ctypes.data + border.offsets
        border.bound = weakref.ref(array)

    def _bind_held(self) -> None:
        held = {}
        for holder, border in self._held_borders:
            self._bind(border)
            array = border.bound()
            held[id(array)] = (holder, array)
        self._held = list(held.values())

    def _run_timed(self) -> None:
        assert self._context.profiler is not None
        starters = [self._launcher.starter([step, step + 1]) for step in range(len(self._labels))]
        clock = time.perf_counter_ns
        times = [clock()]
        for start in starters:
            self._context.CheckCancelled()
            start()
            times.append(clock())
        self._context.profiler.events.extend(
            ProfileEvent(
                "step",
                "+".join(name for name, _ in chain),
                self._context.subgraph_index,
                tuple(sorted({node for _, nodes in chain for node in nodes})),
                begin,
                end - begin,
            )
            for chain, begin, end in zip(self._labels, times, times[1:], strict=False)
        )


def _pauses(steps: Sequence[Step]) -> list[int]:
    """The start, the steps before which a run can be cancelled, and the end. States change all or none."""
    pauses, cycles = [0], 0.0
    for position, step in enumerate(steps):
        if cycles >= _CYCLES_BETWEEN_PAUSES:
            pauses.append(position)
            cycles = 0
        if step.chain[-1].output.buffer.is_state:
            break
        cycles += step.cycles
    return [*pauses, len(steps)]


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, Lifetime]:
    """Of the buffers that pass between steps."""
    lifetimes: dict[Buffer, Lifetime] = {}
    for position, step in enumerate(steps):
        windows = {primitive.output.buffer for primitive in step.inner}
        for primitive in step.chain:
            used = (value.buffer for value in (*primitive.inputs, primitive.output))
            for buffer in (each.home or each for each in used if each not in windows):
                if buffer.outside is None and buffer.constant is None:
                    first = lifetimes[buffer].first if buffer in lifetimes else position
                    lifetimes[buffer] = Lifetime(buffer.nbytes, first, position)
    return lifetimes
