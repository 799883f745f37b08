"""Memory in which native code cannot stray unnoticed, and a scheduler that cuts up even tiny tensors.

A read beyond a buffer's slack is a segmentation fault, so `guarded_memory` belongs in a child process.
"""

import contextlib
import ctypes
import mmap
import sys
from unittest import mock

import numpy as np

from lite.core import SLACK, aligned_bytes, plan_arena
from lite.core.arena import ArenaPlan
from lite.core.storage import ALIGNMENT
from lite.delegates.numba import pages, schedule
from lite.delegates.numba.target import core_cache_bytes
from support.native import assert_identical, check_each_node, checked_primitives, open_native
from support.oracle import run

_PAGE = mmap.PAGESIZE
_CANARY = 0xFF
"""As floats it is NaN, so a result that depends on memory that nobody wrote shows too."""


@contextlib.contextmanager
def _replaced(original, replacement):
    """In every module of lite that has imported it."""
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("lite.") and vars(module).get(original.__name__) is original:
                stack.enter_context(mock.patch.object(module, original.__name__, replacement))
        yield


def _spread(sizes):
    """Offsets at which each buffer has pages of its own, and ends with its slack at a spare page."""
    offsets, guards, top = [], [], 0
    for size in sizes:
        extent = size + -size % ALIGNMENT + SLACK
        top += extent + -extent % _PAGE
        offsets.append(top - extent)
        guards.append(top)
        top += _PAGE
    return offsets, guards, top


class _Guards:
    def __init__(self):
        self._canaries = []
        self._planned = []

    def plan(self, buffers):
        """No two buffers share memory. The arena is the next block that is asked for."""
        self._planned = [buffer.size for buffer in buffers]
        offsets, _, size = _spread(self._planned)
        return ArenaPlan(offsets, size)

    def allocate(self, size):
        planned, self._planned = self._planned, []
        offsets, guards, arena_bytes = _spread(planned)
        assert size >= arena_bytes
        (start,), (last_guard,), total = _spread([size + -size % _PAGE - SLACK + _PAGE if planned else size])
        memory = np.frombuffer(mmap.mmap(-1, _PAGE + total, flags=mmap.MAP_PRIVATE), np.uint8)
        memory[:] = _CANARY
        block = memory[_PAGE + start :][:size]
        if not planned:
            block[:] = 0
        self._canaries += [memory[_PAGE : _PAGE + start], memory[_PAGE + start + size : _PAGE + last_guard]]
        for offset, nbytes, guard in zip(offsets, planned, guards, strict=True):
            self._canaries += [block[offset - offset % _PAGE : offset], block[offset + nbytes : guard]]
        for page in (memory, memory[_PAGE + last_guard :], *(block[guard:] for guard in guards)):
            assert (
                ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), ctypes.c_size_t(_PAGE), 0) == 0
            )
        return block

    def check(self):
        assert all((canary == _CANARY).all() for canary in self._canaries), "a write outside a buffer"


@contextlib.contextmanager
def guarded_memory():
    """Every buffer that is made meanwhile lies between canaries, and those between unreadable pages."""
    guards = _Guards()
    with (
        _replaced(aligned_bytes, guards.allocate),
        _replaced(plan_arena, guards.plan),
        mock.patch.object(pages, "_WORTH_A_PAGE", sys.maxsize),
    ):
        yield
    guards.check()


def check_guarded(model, inputs, *, threads, target):
    """Between guards, each node and the whole match the reference, and small bands give the same bits."""
    with guarded_memory():
        check_each_node(model, inputs, target=target)
        checked_primitives(model, *inputs, target=target, steps=2)
        whole = run(open_native(model, target=target), *inputs)
        with tiny_machine(1 << 10):
            assert_identical(run(open_native(model, threads, target=target), *inputs), whole)


@contextlib.contextmanager
def tiny_machine(cache_bytes, far_bytes_per_cycle=0.05):
    """A machine with a tiny cache, slow memory and free barriers, on which chains and threads always pay."""
    costs = {"_BARRIER_CYCLES": 1, "_CALL_CYCLES": 0, "_FAR_BYTES_PER_CYCLE": far_bytes_per_cycle}
    costs |= {"_SHORTEST_TAIL_CYCLES": 0, "_TEAM_CYCLES": 0}
    with _replaced(core_cache_bytes, lambda: cache_bytes), mock.patch.multiple(schedule, **costs):
        yield
