"""Walking a program, alone or as a team.

Every thread goes through the phases. In each it takes its own share of the tasks, which keeps data in
one core's cache from layer to layer, and then any task that nobody has begun. A phase ends when its
tasks are done, not when all threads have arrived; so a thread that the system has put aside holds
nobody up unless it is inside a task, and results never depend on who did what.
"""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.delegates.numba.calls.declaration import CallHeader, bytes_of, offsets_in
from lite.delegates.numba.calls.threads import (
    TEAM_ACTIVE,
    TEAM_JOB,
    TEAM_POSTED,
    TEAM_SEATS,
    TEAM_STOP,
    TEAM_WORK,
    TEAM_YIELD,
    Job,
    Member,
    Span,
    Watch,
)
from lite.delegates.numba.native.arithmetic import minimum, select
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import pointer, read, stack, write
from lite.delegates.numba.native.tile import (
    I8,
    I32,
    I64,
    Site,
    as_int,
    call,
    cell_of,
    each,
    either,
    single,
)

_SPINS = 2000
"""Before a waiting thread starts to offer its core to others: some tens of microseconds."""
_IDLE_YIELDS = 4000
"""Before a helper with no job goes to sleep: a millisecond or two."""

_JOB, _HEADER = offsets_in(Job), offsets_in(CallHeader)
_LINE = 64
_RUNS = _LINE
"""The count of runs, from a job's `progress`."""


@macro
def _load(address: int) -> int:
    return as_int(single(Site.builder.load_atomic(pointer(address, I64), "seq_cst", 8, typ=I64)))


@macro
def _change(operation: str, address: int, value: int) -> int:
    """An atomic "add" or "xchg". It returns the old value."""
    place = pointer(address, I64)
    return as_int(single(Site.builder.atomic_rmw(operation, place, cell_of(value), "seq_cst")))


@macro
def call_kernel(function: int, argument: int) -> None:
    Site.builder.call(pointer(function, ir.FunctionType(ir.VoidType(), [I64])), [cell_of(argument)])


@macro
def run_calls(begin: int, end: int) -> None:
    """Make the calls of a `Span`."""
    builder, before = Site.builder, Site.builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    place = builder.phi(I64)
    place.add_incoming(cell_of(begin), before)
    at = as_int(single(place))
    builder.cbranch(cell_of(at < end), body, after)
    builder.position_at_end(body)
    call_kernel(read(at + _HEADER.kernel), at + bytes_of(CallHeader))
    place.add_incoming(cell_of(at + read(at + _HEADER.length)), builder.block)
    builder.branch(test)
    builder.position_at_end(after)


def _architecture() -> str:
    return str(Site.builder.module.triple).split("-")[0].replace("arm64", "aarch64")


@macro
def _relax(team: int, spins: int) -> None:
    with either(spins < _SPINS) as (briefly, at_length):
        with briefly:
            if _architecture() == "x86_64":
                call("llvm.x86.sse2.pause", ir.VoidType())
            elif _architecture() == "aarch64":
                call("llvm.aarch64.hint", ir.VoidType(), I32(1))
        with at_length:
            call_kernel(read(team + TEAM_YIELD), 0)


@macro
def _float_mode() -> int:
    if _architecture() == "x86_64":
        slot = stack(8)
        call("llvm.x86.sse.stmxcsr", ir.VoidType(), pointer(slot, I8))
        return read(slot, "i32")
    return as_int(single(call("llvm.aarch64.get.fpcr", I64) if _architecture() == "aarch64" else I64(0)))


@macro
def _set_float_mode(mode: int, flush_denormals: int) -> None:
    """Denormals are very slow on some CPUs, so they count as zero during a run."""
    if _architecture() == "x86_64":
        slot = stack(8)
        write(slot, mode | 0x8040 * flush_denormals, "i32")
        call("llvm.x86.sse.ldmxcsr", ir.VoidType(), pointer(slot, I8))
    elif _architecture() == "aarch64":
        call("llvm.aarch64.set.fpcr", ir.VoidType(), cell_of(mode | flush_denormals << 24))


def alone() -> Callable[[Span], None]:
    def kernel(a: Span) -> None:
        mode = _float_mode()
        _set_float_mode(mode, 1)
        run_calls(a.begin, a.end)
        _set_float_mode(mode, 0)

    return kernel


def work() -> Callable[[Member], None]:
    """One thread's part of a job."""

    def kernel(a: Member) -> None:
        threads, progress, mode = read(a.job + _JOB.threads), read(a.job + _JOB.progress), _float_mode()
        calls, run = (
            read(a.job + _JOB.calls) + a.thread * read(a.job + _JOB.calls_step),
            read(progress + _RUNS),
        )
        phases, tasks, claims = read(a.job + _JOB.phases), read(a.job + _JOB.tasks), read(a.job + _JOB.claims)
        _set_float_mode(mode, 1)
        for phase in range(read(a.job + _JOB.first_phase), read(a.job + _JOB.end_phase)):
            first, end = read(phases + 8 * phase), read(phases + 8 * phase + 8)
            count = end - first
            if count > 1 or a.thread == 0:
                own_first = _share(count, a.thread, threads)
                own_count = _share(count, a.thread + 1, threads) - own_first
                for turn in range(count):
                    # Others' tasks are taken from the back, away from where their owners are.
                    position = own_first + turn if turn < own_count else own_first - 1 - (turn - own_count)
                    task = first + (position if position >= 0 else position + count)
                    claim = claims + _LINE * task
                    if _load(claim) != run and _change("xchg", claim, run) != run:
                        run_calls(calls + read(tasks + 8 * task), calls + read(tasks + 8 * task + 8))
                        _change("add", progress, 1)
            spins = 0
            while _load(progress) < end:
                _relax(a.team, spins)
                spins += 1
        _set_float_mode(mode, 0)

    return kernel


@macro
def _share(count: int, thread: int, threads: int) -> int:
    """The first task of `thread`, rounded so that the leader is the first to have any."""
    return as_int(each(Site.builder.udiv, count * thread + threads - 1, threads))


@macro
def _work_on(team: int, thread: int, job: int) -> None:
    member = stack(bytes_of(Member))
    for offset, word in zip(offsets_in(Member), Member(team, thread, job), strict=True):
        write(member + offset, word)
    call_kernel(read(team + TEAM_WORK), member)


def lead() -> Callable[[Job], None]:
    """Post a job, work on it, and return when no helper is inside it any more."""

    def kernel(a: Job) -> None:
        write(a.progress, read(a.phases + 8 * a.first_phase))
        write(a.progress + _RUNS, read(a.progress + _RUNS) + 1)
        write(a.team + TEAM_SEATS, a.threads)
        _change("xchg", a.team + TEAM_JOB, a.itself)
        _change("add", a.team + TEAM_POSTED, 1)
        _work_on(a.team, 0, a.itself)
        _change("xchg", a.team + TEAM_JOB, 0)
        spins = 0
        while _load(a.team + TEAM_ACTIVE) > 0:
            _relax(a.team, spins)
            spins += 1

    return kernel


def assist() -> Callable[[Member], None]:
    """Join each job that has a seat for this thread, and return when none has come for a while."""

    def kernel(a: Member) -> None:
        seen, spins = -1, 0
        while spins < _SPINS + _IDLE_YIELDS and _load(a.team + TEAM_STOP) == 0:
            posted = _load(a.team + TEAM_POSTED)
            if posted == seen or a.thread >= _load(a.team + TEAM_SEATS):
                _relax(a.team, spins)
                spins += 1
                continue
            seen, spins = posted, 0
            _change("add", a.team + TEAM_ACTIVE, 1)  # before looking, so that the job cannot go away
            job = _load(a.team + TEAM_JOB)
            if job != 0 and a.thread < read(job + _JOB.threads):
                _work_on(a.team, a.thread, job)
            _change("add", a.team + TEAM_ACTIVE, -1)

    return kernel


@macro
def _now(clock: int) -> int:
    """Python's function returns the time up to 3.12, and from 3.13 writes it through its argument."""
    slot = stack(8)
    write(slot, 0)
    returned = single(Site.builder.call(pointer(clock, ir.FunctionType(I64, [I64])), [cell_of(slot)]))
    return select(read(slot) == 0, as_int(returned), read(slot))


def watch() -> Callable[[Watch], None]:
    def kernel(a: Watch) -> None:
        until = minimum(a.deadline, _now(a.clock) + a.longest)
        for record in range(a.done, a.record_count):
            call_kernel(a.kernel, a.records + record * a.record_bytes)
            write(a.itself, record + 1)
            if _load(a.cancellations) != a.cancellations_seen or _now(a.clock) > until:
                break

    return kernel
