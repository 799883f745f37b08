"""Taking the maximum of a large window one axis at a time, which gives the very same result."""

from __future__ import annotations

import dataclasses

from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.layers import Axis, Pool

_PASS_IN_TAPS = 4
"""What storing and loading the results of the first axis costs."""


def separate_maxima(graph: Graph) -> None:
    graph.ops = [part for op in graph.ops for part in (_by_axis(op) if isinstance(op, Pool) else [op])]


def _by_axis(pool: Pool) -> list[Op]:
    down, across = pool.vertical, pool.horizontal
    if pool.is_average or (across.size + _PASS_IN_TAPS) * down.stride + down.size >= down.size * across.size:
        return [pool]
    rows = pool.source.similar(*pool.source.shape[:2], *pool.output.shape[2:])
    return [
        dataclasses.replace(pool, vertical=Axis(), output=rows, notes=pool.notes.setdefault("rows", {})),
        dataclasses.replace(pool, source=rows, horizontal=Axis()),
    ]
