"""From a partition's ops to a program: schedule them, and emit the calls."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from lite.compiler.graph import Graph
from lite.compiler.values import Storage
from lite.delegates.numba.arena import Arena
from lite.delegates.numba.emit.primitive import primitive_of
from lite.delegates.numba.program import Program
from lite.delegates.numba.schedule import schedule
from lite.delegates.numba.target import Target
from lite.delegates.partition import Calls, RepeatableRun
from lite.delegates.simple import Partition
from lite.errors import LimitError

_MOST_THREADS = 32
"""Each thread has a copy of the calls, whose number grows with the threads too."""


_OP_BYTES = 1000
_RUNS_BEFORE_CHAINS = 50
"""Chains save a few percent of a run, and take about as long to form as one or two runs."""


def program_of(
    graph: Graph, partition: Partition, target: Target, threads: int, *, fuse: bool = True
) -> Callable[[], None]:
    context = partition.context
    # Weakly, so that an arena goes with the last program of its partition.
    arenas = graph.choices.setdefault(Arena, weakref.WeakValueDictionary())
    identity = (context.subgraph_index, partition.nodes[0].index)
    is_resize = identity in arenas
    arena, ops = arenas.setdefault(identity, Arena()), graph.ops

    @np.errstate(all="ignore")
    def program(*, form_chains: bool) -> Program:
        primitives = [primitive_of(op, target) for op in ops]
        steps = schedule(primitives, min(threads, _MOST_THREADS), form_chains=form_chains)
        return Program(steps, target, context, arena, is_resize=is_resize)

    result = _Maturing(program, len(ops)) if is_resize and fuse else program(form_chains=fuse)
    result.in_place = graph.in_place
    return result


class _Maturing(RepeatableRun):
    """The program for a further shape, which may never come again. It gets chains if it keeps being run."""

    in_place: Sequence[tuple[Storage, Storage]] = ()

    def __init__(self, make: Callable[..., Program], op_count: int) -> None:
        self._make, self._runs = make, 0
        self._program = make(form_chains=False)
        self.nbytes = self._program.nbytes + _OP_BYTES * op_count

    def __call__(self) -> None:
        self._runs += 1
        if self._runs == _RUNS_BEFORE_CHAINS:
            with contextlib.suppress(LimitError):  # then the first program has to do
                self._program = self._make(form_chains=True)
        self._program()

    def calls(self) -> Calls | None:
        return self._program.calls() if self._runs >= _RUNS_BEFORE_CHAINS else None
