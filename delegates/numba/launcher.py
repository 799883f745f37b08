"""Starting a program's native code, on the calling thread alone or with the team."""

from __future__ import annotations

import ctypes
import itertools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lite.core import Context, aligned_bytes
from lite.delegates.numba import code_cache
from lite.delegates.numba.calls.declaration import Family, Kernel
from lite.delegates.numba.calls.threads import ALONE, ASSIST, LEAD, WATCH, WORK, Job, Span, Watch
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.polling import Poller
from lite.delegates.numba.target import Target
from lite.delegates.numba.team import native_function, team_words, the_team

_SIGNAL_NANOSECONDS = 20_000_000
"""How long the main thread stays away from Python, which handles Ctrl-C. Coming back can mean waiting for
the GIL, so it does not after every step."""
_NEVER = 2**62
_CLOCK = "PyTime_MonotonicRaw" if sys.version_info >= (3, 13) else "_PyTime_GetMonotonicClock"
_DONE, _SEEN, _DEADLINE, _LONGEST = map(
    Watch._fields.index, ("done", "cancellations_seen", "deadline", "longest")
)


def kernels_to_launch(threads: int, pauses: Sequence[int]) -> list[Family[Any]]:
    families: list[Family[Any]] = [LEAD, ASSIST, WORK] if threads > 1 else [ALONE]
    return [*families, WATCH] if len(pauses) > 2 else families


class Launcher:
    """`calls` has a row of words for each thread; `phases` and `tasks` are as a `Job` describes them."""

    def __init__(
        self,
        calls: Packed,
        phases: Sequence[int],
        tasks: Sequence[int],
        target: Target,
        context: Context,
        poller: Poller | None = None,
    ) -> None:
        self._calls, self._target, self._context = calls, target, context
        self._phases, self._tasks = (Packed.copy_of(np.array(table, np.int64)) for table in (phases, tasks))
        self._poller = poller
        self._threads = len(calls.array)
        self._counters = Packed(aligned_bytes(64 * (2 + len(tasks)) * (self._threads > 1)))

    def starter(self, pauses: Sequence[int]) -> Callable[[], None]:
        """A function that runs the phases from the first of `pauses` to the last, and can be cancelled at
        those between. It is good for as long as the launcher lives."""
        start = self._plain_starter(pauses)
        return self._poller.raising(start, self._context.CheckCancelled) if self._poller else start

    def _plain_starter(self, pauses: Sequence[int]) -> Callable[[], None]:
        stretches = list(itertools.pairwise(pauses))
        if self._threads == 1:
            ends = self._tasks.array[self._phases.array[stretches]] + self._calls.address
            return self._in_turn(ALONE, Packed.copy_of(ends.reshape(-1, len(Span._fields))))
        jobs = Packed.copy_of(np.zeros((len(stretches), len(Job._fields)), np.int64))
        jobs.array[:] = [
            self._job(first, end, jobs.address + number * jobs.array.strides[0])
            for number, (first, end) in enumerate(stretches)
        ]
        return self._with_team(self._in_turn(LEAD, jobs), jobs)

    def _job(self, first_phase: int, end_phase: int, address: int) -> Job:
        return Job(
            team=0,
            threads=self._threads,
            calls=self._calls.address,
            calls_step=self._calls.array.strides[0],
            phases=self._phases.address,
            first_phase=first_phase,
            end_phase=end_phase,
            tasks=self._tasks.address,
            claims=self._counters.address + 128,
            progress=self._counters.address,
            itself=address,
        )

    def _in_turn(self, family: Family[Any], records: Packed) -> Callable[[], None]:
        """Calls the kernel on each row of `records`, and looks between them whether to stop."""
        context, count = self._context, len(records.array)
        if count == 1:
            return native_function(family, self._target, records)
        cancellations = context.cancellations
        watch = Packed.copy_of(np.zeros(len(Watch._fields), np.int64))
        watch.array[:] = Watch(
            done=0,
            itself=watch.address,
            kernel=code_cache.address_of(Kernel(family.source), self._target),
            records=records.address,
            record_bytes=records.array.strides[0],
            record_count=count,
            cancellations=ctypes.addressof(cancellations),
            cancellations_seen=0,
            clock=ctypes.cast(getattr(ctypes.pythonapi, _CLOCK), ctypes.c_void_p).value or 0,
            deadline=_NEVER,
            longest=_NEVER,
        )
        words, run = watch.array.data, native_function(WATCH, self._target, watch)

        # A run has pushed Python out of the caches, so each thing that this touches costs a microsecond.
        def start(_keeps: Packed = records) -> None:  # the kernel has only their address
            is_main = threading.current_thread() is threading.main_thread()
            words[_DONE], words[_LONGEST] = 0, _SIGNAL_NANOSECONDS if is_main else _NEVER
            while words[_DONE] < count:
                words[_SEEN], words[_DEADLINE] = cancellations.value, _NEVER  # first, so that none is missed
                if context.deadline != math.inf:
                    context.CheckCancelled()
                    words[_DEADLINE] = int(min(max(context.deadline, 0) * 1e9, _NEVER))
                run()

        return start

    def _with_team(self, start: Callable[[], None], jobs: Packed) -> Callable[[], None]:
        target, threads, cores = self._target, self._threads, self._context.cpu_affinity
        code_cache.address_of(Kernel(ASSIST.source), target)  # now, so that the first run compiles nothing
        teams, nobody = jobs.array[:, Job._fields.index("team")], team_words(target)
        joined: list[Packed | None] = [None]

        def join(words: Packed) -> None:
            if joined[0] is not words:
                teams[:], joined[0] = words.address, words

        def start_as_leader() -> None:
            team = the_team(target)
            if team.turn.locked():  # by another interpreter's run; this one then takes all of its own tasks
                join(nobody)
                start()
                return
            with team.turn:
                join(team.words)
                team.lead(start, threads, cores)

        return start_as_leader
