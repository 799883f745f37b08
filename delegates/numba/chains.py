"""Running a chain of primitives in bands of rows, so that what passes between them stays in the cache.

Only the last primitive writes to the arena. Each of the others writes to a window in its thread's
scratch memory, which slides down the value: rows that the next band needs again are kept, not redone.
They move to the window's start, unless it is a *ring*, in which each row has its place by its remainder.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lite.compiler.values import rounded_up
from lite.delegates.numba.calls.movement import COPY, Copy
from lite.delegates.numba.emit.primitive import Extent, Primitive
from lite.delegates.numba.emitter import SCRATCH, Emitter, symbolic

_LINE = 64
_ONCE = (1, 0, 0)
"""A loop of a `Copy` that runs once."""


def split(start: int, stop: int, parts: int) -> list[Extent]:
    """As even as possible, and none empty."""
    parts = min(parts, stop - start)
    if parts == 1:
        return [(start, stop)]
    return list(itertools.pairwise(start + (stop - start) * part // parts for part in range(parts + 1)))


class Chain:
    """Primitives of which each but the last is read only by later ones."""

    def __init__(self, primitives: Sequence[Primitive]) -> None:
        self.primitives = primitives
        positions = {primitive.output.buffer: position for position, primitive in enumerate(primitives[:-1])}
        self._links = [
            [
                (number, positions[x.buffer], x.offset)
                for number, x in enumerate(p.inputs)
                if x.buffer in positions
            ]
            for p in primitives
        ]
        """For each primitive's inputs from within the chain: its number, its producer, and its offset."""

    def rows_needed(self, start: int, stop: int) -> list[Extent]:
        """For each primitive, the rows that these rows of the last one depend on."""
        return [(fresh, end) for _, fresh, end in self.plan([(start, stop)])[0]]

    def plan(self, bands: Sequence[Extent]) -> list[list[tuple[int, int, int]]]:
        """For each band and primitive: its window's first row, the first row to compute, and the end."""
        last = len(self.primitives) - 1
        plan, plans = [(0, 0, 0)] * (last + 1), []
        for start, stop in bands:
            wanted: list[Extent | None] = [None] * last
            plan = [*plan[:last], (start, start, stop)]
            for position in range(last, -1, -1):
                primitive, (first, fresh, end) = self.primitives[position], plan[position]
                if position < last:
                    if (span := wanted[position]) is None:
                        fresh = end
                    else:
                        low, high = primitive.rows_covering(*span)
                        first, fresh, end = (
                            (low, end, max(high, end)) if first <= low <= end else (low, low, high)
                        )
                    plan[position] = (first, fresh, end)
                if fresh < end and (links := self._links[position]):
                    reads = primitive.reads(fresh, end)
                    for number, producer, offset in links:
                        low, high = reads[number]
                        if low < high:
                            other = wanted[producer]
                            low, high = low + offset, high + offset
                            wanted[producer] = (
                                (min(low, other[0]), max(high, other[1])) if other else (low, high)
                            )
            plans.append(plan)
        return plans

    def emit(self, code: Emitter, bands: Sequence[Extent]) -> int:
        """Emit one task, and return the bytes of scratch memory that it needs."""
        *inner, last = self.primitives
        plans, places = self.plan(bands), [0]
        for position, primitive in enumerate(inner):
            row_start = primitive.row_start
            size = max([row_start(plan[position][2]) - row_start(plan[position][0]) for plan in plans])
            places.append(places[-1] + rounded_up(size, _LINE))
            if len(plans) > 1 and size and self._wraps(position):
                code.rings[primitive.output.buffer] = size // primitive.row_bytes
        for plan in plans:
            for primitive, place, (first, fresh, end) in zip(inner, places, plan, strict=False):
                if primitive.output.buffer in code.rings:
                    code.windows[primitive.output.buffer] = place
                else:
                    _slide(code, primitive, place, first, fresh)
                if fresh < end:
                    primitive.emit(code, fresh, end)
            last.emit(code, *plan[-1][1:])
        code.windows.clear()
        code.rings.clear()
        return places[-1]

    def _wraps(self, position: int) -> bool:
        pairs = zip(self.primitives, self._links, strict=True)
        readers = (reader for reader, links in pairs if any(link[1] == position for link in links))
        return self.primitives[position].writes_rings and all(reader.reads_rings for reader in readers)


def _slide(code: Emitter, primitive: Primitive, place: int, first: int, fresh: int) -> None:
    """Start the window at row `first`, moving up the rows from there to `fresh`."""
    buffer, begin = primitive.output.buffer, primitive.row_start(first)
    origin = place - begin
    if first < fresh and code.windows[buffer] != origin:
        source, kept = symbolic(SCRATCH, code.windows[buffer] + begin), primitive.row_start(fresh) - begin
        code.call(COPY, ("copy",), Copy(source, symbolic(SCRATCH, place), kept, 0, *_ONCE * 3))
    code.windows[buffer] = origin
