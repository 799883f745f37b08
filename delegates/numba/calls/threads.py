"""Running a program's calls, alone or with the team."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import Family


class Span(NamedTuple):
    """Consecutive calls. Each is a kernel's address, the call's length in bytes, then its arguments."""

    begin: int
    end: int


class Job(NamedTuple):
    """Phases that run one after another, each of tasks that can run at once."""

    team: int
    threads: int
    calls: int
    """Thread t has its own copy of the calls, with its own scratch memory, `t * calls_step` further on."""
    calls_step: int
    phases: int
    """For each phase its first task, and then the number of tasks."""
    first_phase: int
    end_phase: int
    tasks: int
    """For each task its first call's offset, and then the size of all calls."""
    claims: int
    """A cache line for each task, with the last run in which a thread took it."""
    progress: int
    """A cache line that counts finished tasks, then one that counts runs."""
    itself: int


class Watch(NamedTuple):
    """Call `kernel` on one record after another, and return early if the run is cancelled or time is up."""

    done: int
    """The records that are done. The kernel counts them here, so a further call goes on from there."""
    itself: int
    kernel: int
    records: int
    record_bytes: int
    record_count: int
    cancellations: int
    """The address of a count, which is no longer `cancellations_seen` once the run is cancelled."""
    cancellations_seen: int
    clock: int
    """Python's monotonic clock, as a C function that needs no GIL."""
    deadline: int
    """In nanoseconds."""
    longest: int
    """The nanoseconds after which it returns, if that is sooner."""


class Member(NamedTuple):
    team: int
    thread: int
    job: int = 0


TEAM_JOB, TEAM_POSTED, TEAM_WORK, TEAM_YIELD, TEAM_STOP, TEAM_SEATS, TEAM_ACTIVE = 0, 8, 16, 24, 32, 40, 64
"""A team's words: the present job, how many were posted, the addresses of the `work` kernel and of the
system's yield, a request to return, the latest job's threads, and how many helpers are inside the job."""

ALONE = Family("threads.alone", Span)
LEAD = Family("threads.lead", Job)
WATCH = Family("threads.watch", Watch)
WORK = Family("threads.work", Member)
ASSIST = Family("threads.assist", Member)
