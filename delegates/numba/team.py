"""The process's helper threads. They spin between jobs for a moment, in native code, and then sleep."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lite.affinity import allowed_cores, pin
from lite.delegates.numba import code_cache
from lite.delegates.numba.calls.declaration import Family, Kernel
from lite.delegates.numba.calls.threads import ASSIST, TEAM_STOP, TEAM_WORK, TEAM_YIELD, WORK, Member
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.target import Target

Cores = frozenset[int] | None
"""Where threads may run; None is anywhere."""

_NativeFunction = ctypes.CFUNCTYPE(None)
"""Without argument types, since converting by them takes as long as the rest of a call."""


def native_function(family: Family[Any], target: Target, arguments: Packed) -> Callable[[], None]:
    """A kernel with its arguments, to call from Python. It runs without the GIL."""
    record = (ctypes.c_int64 * arguments.array.size).from_buffer(arguments.array.data)
    return functools.partial(_NativeFunction(code_cache.address_of(Kernel(family.source), target)), record)


def _system_yield() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def team_words(target: Target) -> Packed:
    """What a leader and its helpers meet at. A job gets done even if no helper turns up."""
    words = Packed.copy_of(np.zeros(16, np.int64))
    words.array[TEAM_WORK // 8] = code_cache.address_of(Kernel(WORK.source), target)
    words.array[TEAM_YIELD // 8] = _system_yield()
    return words


class Team:
    """The helpers, which serve one leading thread at a time: the one that holds `turn`."""

    def __init__(self, target: Target) -> None:
        self.turn = threading.Lock()
        self.words = team_words(target)
        self._target = target
        self._helpers: list[threading.Thread] = []
        self._size = 1
        self._cores: Cores = None
        self._seats = 0
        """The threads of the job at hand. Helpers are numbered from 1."""
        self._sleepers: dict[int, threading.Lock] = {}

    def lead(self, start: Callable[[], None], threads: int, cores: Cores) -> None:
        """Call `start`, which posts jobs for so many threads, with the helpers awake on those cores."""
        if threads > self._size or cores != self._cores:
            self._arrange(threads, cores)
        try:
            self._seats = threads
            if self._sleepers:
                self._wake(range(1, threads))
            start()
        finally:
            self._seats = 0

    def stop(self) -> None:
        self.words.array[TEAM_STOP // 8] = 1
        self._wake(range(1, self._size))
        for helper in self._helpers:
            helper.join()

    def _arrange(self, threads: int, cores: Cores) -> None:
        self._size = max(self._size, threads)
        with contextlib.suppress(RuntimeError):  # the system allows no more threads
            for thread in range(len(self._helpers) + 1, self._size):
                member = Packed.copy_of(np.array(Member(self.words.address, thread), np.int64))
                arguments = (thread, native_function(ASSIST, self._target, member))
                helper = threading.Thread(
                    target=self._help, args=arguments, name=f"lite-{thread}", daemon=True
                )
                helper.start()
                self._helpers.append(helper)
        for helper in self._helpers:
            pin(cores or allowed_cores(), helper.native_id or 0)
        self._cores = cores

    def _wake(self, threads: Iterable[int]) -> None:
        for thread in threads:
            if alarm := self._sleepers.pop(thread, None):
                alarm.release()

    def _help(self, thread: int, assist: Callable[[], None]) -> None:
        alarm, stop = threading.Lock(), self.words.array[TEAM_STOP // 8 :]
        alarm.acquire()
        while not stop[0]:
            assist()
            self._sleepers[thread] = alarm
            if thread < self._seats or stop[0]:  # the leader may have looked for sleepers just before
                self._wake([thread])
            alarm.acquire()


_teams: dict[None, Team] = {}
"""At most one. As a dictionary, it is filled atomically."""


def the_team(target: Target) -> Team:
    """The process's only one. Its kernels do the same on every target."""
    return _teams.get(None) or _teams.setdefault(None, Team(target))


@atexit.register
def _stop_team() -> None:
    """No helper may be in native code when Python frees the memory that it watches."""
    for team in _teams.values():
        team.stop()


if hasattr(os, "register_at_fork"):  # a child inherits no threads
    os.register_at_fork(after_in_child=_teams.clear)
