"""Grouping primitives into steps, and cutting each step into tasks for threads.

One rough cost model decides which neighbours run as a chain, how tall its bands are, how many threads
share it, and whether they split its rows or its columns.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from lite.compiler.ops.base import merged_nodes
from lite.delegates.numba.batches import chains_by_image, emit_by_image
from lite.delegates.numba.chains import Chain, split
from lite.delegates.numba.emit.primitive import Extent, Primitive
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.target import core_cache_bytes, has_unequal_cores

_LONGEST_CHAIN = 10
_BARRIER_CYCLES = 2500
"""What sharing a step costs: meeting at its end, and results that are then in another core's cache."""
_TEAM_CYCLES = 12_000
"""A program that computes less, with weights that stay in one core's cache, is done before a team gains."""
_CALL_CYCLES = 150
_BAND_CYCLES = 2500
_EXCHANGED_BYTES_PER_CYCLE = 3
"""From another core's cache."""
_NEAR_BYTES_PER_CYCLE = 48
_FAR_BYTES_PER_CYCLE = 12
"""From beyond the core's own cache."""
_WEIGHT_BYTES_PER_CYCLE = 6
"""Those of a large model come from memory."""
_SHORTEST_TAIL_CYCLES = 20_000
_TAILS = ((1, 0.17, 1.03),)
"""Best first: a thread's tails, the share of its work in each, and by how much they may multiply its time."""
_TAILS_FOR_UNEQUAL_CORES = ((3, 0.22, 1.25), (1, 0.35, 1.25))
_LONG_STEP_CYCLES, _LEAST_GAIN_OF_LONG_STEP = 1e8, 0.05
"""A step cannot be cancelled, so a very long one must be worth it."""
_BAND_SHARE = 0.5
"""Of the core's cache, for the windows of one band."""


class Step(NamedTuple):
    chain: Sequence[Primitive]
    threads: int
    tasks: int
    bands: int
    """In each task. 0 means that the tasks share out the columns of each primitive, which are independent."""
    cycles: float
    is_by_image: bool = False
    cuts: tuple[int, ...] = ()
    """Between the tasks, if they are of unequal sizes. `bands` is then for all of one thread's."""

    @property
    def nodes(self) -> tuple[int, ...]:
        return merged_nodes(*(primitive.op for primitive in self.chain))

    @property
    def inner(self) -> Sequence[Primitive]:
        """Those whose outputs never leave the step."""
        return self.chain[:-1] if self.bands else ()

    def emit(self, code: Emitter, task: int) -> int:
        """Emit one task, and return the bytes of scratch memory that it needs."""
        last = self.chain[-1]
        if not self.bands:
            for each in self.chain:
                cuts = self.cuts or _column_cuts(each.column_shares, self.tasks)
                each.emit_columns(code, *cuts[task : task + 2])
            return 0
        if self.is_by_image:
            return emit_by_image(self.chain, code, self.bands)
        if self.cuts:
            start, stop = self.cuts[task : task + 2]
            bands = split(start, stop, max(round(self.bands * self.threads * (stop - start) / last.rows), 1))
        else:
            bands = split(*split(0, last.rows, self.tasks)[task], self.bands)
        if len(self.chain) > 1:
            return Chain(self.chain).emit(code, bands)
        for start, stop in bands:
            last.emit(code, start, stop)
        return 0


def schedule(primitives: Sequence[Primitive], threads: int, *, form_chains: bool = True) -> list[Step]:
    """From the end: each step grows backwards for as long as that is estimated to pay."""
    if threads > 1 and _is_slight(primitives):
        threads = 1
    if threads == 1 and not form_chains:
        return list(map(_by_image, chains_by_image(primitives)))
    readers = defaultdict(list)
    for primitive in primitives:
        for value in primitive.inputs:
            readers[value.buffer].append(primitive)
    steps: list[Step] = []
    chain: list[Primitive] = []
    step: Step | None = None
    """That of `chain`, once it has been worked out."""
    for primitive in reversed(primitives):
        buffer, alone = primitive.output.buffer, None
        is_inner = buffer.outside is None and {reader in chain for reader in readers[buffer]} == {True}
        if form_chains and is_inner and _reads_little(chain, primitive, threads):
            chain, step = [primitive, *chain], None
            continue
        if form_chains and is_inner and 0 < len(chain) < _LONGEST_CHAIN:
            # The choice is kept for shapes of about this size.
            notes, key = primitive.op.notes, ("joins", threads, buffer.nbytes.bit_length() // 2)
            longer = None
            if key not in notes:
                step = step or _best_step(chain, threads)
                alone, longer = _best_step([primitive], threads), _best_step([primitive, *chain], threads)
                least_gain = _LEAST_GAIN_OF_LONG_STEP if longer.cycles > _LONG_STEP_CYCLES else 0
                notes[key] = longer.cycles < (alone.cycles + step.cycles) * (1 - least_gain)
            if notes[key]:
                chain, step = [primitive, *chain], longer
                continue
        if chain:
            steps.append(step or _best_step(chain, threads))
        chain, step = [primitive], alone
    if chain:
        steps.append(step or _best_step(chain, threads))
    steps = [_with_tails(step) if step.threads > 1 else step for step in reversed(steps)]
    return _side_by_side(steps) if form_chains else steps


def _reads_little(chain: Sequence[Primitive], primitive: Primitive, threads: int) -> bool:
    """As a classifier reads one token. A chain computes only what it reads: even where that does not pay
    for this primitive, it will for the layers before it."""
    if primitive.rows < 4 * threads or len(chain) >= 2 * _LONGEST_CHAIN:
        return False
    start, stop = Chain([primitive, *chain]).rows_needed(0, chain[-1].rows)[0]
    return (stop - start) * 4 * threads <= primitive.rows


def _is_slight(primitives: Sequence[Primitive]) -> bool:
    is_cached = sum(primitive.weight_bytes for primitive in primitives) <= core_cache_bytes()
    return is_cached and sum(primitive.cycles for primitive in primitives) < _TEAM_CYCLES


def _by_image(chain: Sequence[Primitive]) -> Step:
    if len(chain) == 1:
        return Step(chain, 1, 1, 1, chain[0].cycles)
    return Step(chain, 1, 1, chain[0].output.shape[0], sum(each.cycles for each in chain), is_by_image=True)


def _side_by_side(steps: Sequence[Step]) -> list[Step]:
    """Layers that read one input, as the three of attention do, share one meeting of the threads."""
    merged: list[Step] = []
    places: dict[Hashable, int] = {}
    for step in steps:
        first, buffer = step.chain[0], step.chain[0].output.buffer
        if step.bands or len(first.inputs) > 1 or buffer.outside is not None or buffer.home is not None:
            merged.append(step)
            continue
        place = places.get(key := (first.inputs[0], step.threads, step.cuts))
        if place is None or len(merged) - place > _LONGEST_CHAIN:  # farther, its output would wait for long
            places[key] = len(merged)
            merged.append(step)
        else:
            earlier = merged[place]
            merged[place] = earlier._replace(
                chain=[*earlier.chain, first], cycles=earlier.cycles + step.cycles
            )
    return merged


def _with_tails(step: Step) -> Step:
    """Each thread's work ends in short tasks, which a fast core takes over from a slow or busy one.

    Of equal halves, the second would go only to a core that is twice as fast. But one that shares its units
    with another thread is slower by about a third.
    """
    if step.bands:
        own = split(0, step.chain[-1].rows, step.threads)
    else:
        own = list(itertools.pairwise(_column_cuts(step.chain[0].column_shares, step.threads)))
    shortest = min(stop - start for start, stop in own)
    for count, share, dearest in _TAILS_FOR_UNEQUAL_CORES if has_unequal_cores() else _TAILS:
        # Whole tiles: products take six rows or four panels at a time, and depthwise layers two rows.
        unit = 4 if not step.bands else 6 if shortest * share > 5 else 2 if shortest * share > 1.5 else 1
        tail, tasks = round(shortest * share / unit) * unit, (count + 1) * step.threads
        if not 0 < count * tail < shortest or share * step.cycles < _SHORTEST_TAIL_CYCLES:
            continue
        if step.bands:  # each task has its own edges to compute, and reads the weights again
            weights = sum(primitive.weight_bytes for primitive in step.chain)
            finer = _by_rows(step.chain, [primitive.cycles for primitive in step.chain], weights, tasks)
            if (count + 1) * finer.cycles - count * _BARRIER_CYCLES > dearest * step.cycles:
                continue
        cuts = (0, *(stop - tail * left for _, stop in own for left in range(count, -1, -1)))
        return step._replace(tasks=tasks, cuts=cuts)
    return step


def _best_step(chain: Sequence[Primitive], threads: int) -> Step:
    costs = [primitive.cycles for primitive in chain]
    weights = sum(primitive.weight_bytes for primitive in chain)
    alone = _by_rows(chain, costs, weights, 1)
    # Each further thread takes less off the time, and adds as much to the meeting.
    tasks = min(threads, math.isqrt(int(alone.cycles // _BARRIER_CYCLES)))
    candidates = [alone]
    if tasks > 1 and chain[-1].rows > 1:
        candidates.append(_by_rows(chain, costs, weights, min(tasks, chain[-1].rows)))
    if tasks > 1 and len(chain) == 1 and len(shares := chain[0].column_shares) > 1:
        candidates.append(_by_columns(chain[0], costs[0], weights, shares, min(tasks, len(shares))))
    return min(candidates, key=lambda step: step.cycles)


def _by_rows(chain: Sequence[Primitive], costs: Sequence[float], weights: int, tasks: int) -> Step:
    last, cache, rows = chain[-1], core_cache_bytes(), Chain(chain)

    def share(start: int, stop: int) -> tuple[float, int, int, list[Extent]]:
        needed = [(start, stop)] if len(chain) == 1 else rows.rows_needed(start, stop)
        parts = zip(chain, costs, needed, strict=True)
        return sum(cost * (b - a) / p.rows for p, cost, (a, b) in parts), start, stop, needed

    # The last task has the most rows, but may have less to compute: the image ends where its windows reach.
    compute, start, stop, needed = max(itertools.starmap(share, split(0, last.rows, tasks)[-2:]))
    windows = sum(p.row_start(b) - p.row_start(a) for p, (a, b) in zip(chain[:-1], needed, strict=False))
    bands = min(max(math.ceil(windows / (cache * _BAND_SHARE)), 1), stop - start)
    far_bytes = weights * (1 if weights <= cache / 2 else bands)
    cycles = _with_traffic(compute, far_bytes) + _output_cycles(last, tasks) + _CALL_CYCLES * len(chain)
    # Each further band starts every kernel cold, and ends on a part of a tile.
    cycles += (bands - 1) * (_BAND_CYCLES * len(chain) + weights / _NEAR_BYTES_PER_CYCLE)
    if bands > 1:  # windows that no band makes small, because all of a value is needed
        needed = rows.rows_needed(*split(start, stop, bands)[0])
        windows = sum(p.row_start(b) - p.row_start(a) for p, (a, b) in zip(chain[:-1], needed, strict=False))
    cycles += 2 * bands * windows / _FAR_BYTES_PER_CYCLE if windows > cache else 0
    return Step(chain, tasks, tasks, bands, cycles + _BARRIER_CYCLES * (tasks > 1))


def _by_columns(primitive: Primitive, cost: float, weights: int, shares: Sequence[int], tasks: int) -> Step:
    cuts = _column_cuts(shares, tasks)
    share = max(sum(shares[a:b]) for a, b in itertools.pairwise(cuts)) / sum(shares)
    # Each thread reads all rows of the input, and the next step finds its rows spread over the cores.
    read = primitive.inputs[0].nbytes * (share if primitive.has_own_inputs else 1)
    exchanged = (read + primitive.output.nbytes * share) * (1 - share)
    cycles = (
        _with_traffic(cost * share, weights * share)
        + exchanged / _EXCHANGED_BYTES_PER_CYCLE
        + _output_cycles(primitive, tasks)
    )
    return Step([primitive], tasks, tasks, 0, cycles + _CALL_CYCLES + _BARRIER_CYCLES)


def _column_cuts(shares: Sequence[int], tasks: int) -> list[int]:
    middles = [end - share / 2 for end, share in zip(itertools.accumulate(shares), shares, strict=True)]
    cuts = [bisect.bisect(middles, sum(shares) * task / tasks) for task in range(tasks + 1)]
    return (
        cuts if len(set(cuts)) == len(cuts) else [a for a, _ in split(0, len(shares), tasks)] + [len(shares)]
    )


def _with_traffic(compute: float, far_bytes: float) -> float:
    """Prefetching hides most of the shorter behind the longer."""
    traffic = far_bytes / _WEIGHT_BYTES_PER_CYCLE
    return max(compute, traffic) + min(compute, traffic) / 8


def _output_cycles(primitive: Primitive, tasks: int) -> float:
    """For writing a result out and reading it back, as far as it crowds the cache or changes cores."""
    nbytes = primitive.output.nbytes / tasks
    return (
        nbytes / _FAR_BYTES_PER_CYCLE * min(max(nbytes / core_cache_bytes(), 0.5 if tasks > 1 else 0.05), 1)
    )
