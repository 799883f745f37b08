"""A part of the plan that was prepared together, with the storage of the tensors that it writes."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lite.core.arena import Lifetime, plan_arena
from lite.core.profiler import ProfileEvent
from lite.core.protocol import Context, Node
from lite.core.repeating import unwrapped
from lite.core.shared_state import SharedState
from lite.core.storage import aligned_bytes
from lite.core.tensor import AllocationType, Tensor
from lite.schema import Shape

_POISON = 0xFF  # NaN as a float, and far from zero as an unsigned integer


class Placement(NamedTuple):
    """Where a tensor lies in its arena, and the positions in the plan between which it is alive."""

    tensor: Tensor
    offset: int
    lifetime: Lifetime


def last_uses(plan: Sequence[Node], kept: Sequence[Tensor]) -> dict[Tensor, int]:
    """The position of each tensor's last reader. `kept` tensors outlive the plan."""
    last = {tensor: position for position, node in enumerate(plan) for tensor in node.inputs}
    return last | dict.fromkeys(kept, len(plan))


class Segment:
    """It ends with the plan, or with the first node that has dynamic outputs.

    Each segment has an arena of its own, so preparing a later one never moves a live value.
    """

    def __init__(
        self, shared: SharedState, nodes: Sequence[Node], start: int, last_use: Mapping[Tensor, int]
    ):
        self._shared = shared
        self.nodes = nodes
        self.end = start + len(nodes)
        self.calls: list[tuple[Node, Callable[[Context, Node], None]]] = [
            (node, unwrapped(node.registration.invoke))
            for node in nodes
            if node.registration and (node.partition or not node.is_folded)
        ]
        self.dynamic_outputs = [tensor for node in nodes[-1:] for tensor in node.outputs if tensor.is_dynamic]
        self.shapes_seen: list[Shape] | None = None
        """The shapes of `dynamic_outputs` for which the next segment was prepared."""
        lifetimes, self._apart = _lifetimes(nodes, start, last_use)
        offsets, self._planned_bytes = plan_arena(list(lifetimes.values()))
        self.placements = list(map(Placement, lifetimes, offsets, lifetimes.values()))
        self.arena_bytes = 0
        self.occupy()
        self._ending_at: dict[Node, list[Tensor]] = {}
        if shared.poison_released_memory:
            for tensor, _, lifetime in self.placements:
                if lifetime.last < self.end:
                    self._ending_at.setdefault(nodes[lifetime.last - start], []).append(tensor)

    def invoke_watched(self, context: Context, node: Node) -> None:
        """Run one node, then record its time and poison what it was the last to need, as asked."""
        assert node.registration is not None
        start = time.perf_counter_ns()
        node.registration.invoke(context, node)
        if (profiler := self._shared.profiler) is not None:
            duration = time.perf_counter_ns() - start
            event = ProfileEvent("node", node.name, context.subgraph_index, (node.index,), start, duration)
            profiler.events.append(event)
        for tensor in self._ending_at.get(node, ()):
            if not tensor.data_is_stale:
                tensor.data.reshape(-1).view("u1")[:] = _POISON

    def release(self) -> None:
        self._shared.ledger.give_back("arena", self.arena_bytes)
        self.arena_bytes, self.shapes_seen = 0, None
        for tensor, _, _ in self.placements:
            if tensor.allocation_type is AllocationType.ARENA_RW:
                tensor.place(None)

    def occupy(self) -> None:
        """Give the tensors storage. After `release`, they must first have their shapes back."""
        for tensor in self._apart:
            tensor.allocate()
        if not self.placements:
            return
        for tensor, _, _ in self.placements:
            tensor.place(None)
        size = self._planned_bytes
        self._shared.ledger.take("arena", size)
        try:
            arena = aligned_bytes(size)
        except BaseException:
            self._shared.ledger.give_back("arena", size)
            raise
        self.arena_bytes = size
        for tensor, offset, _ in self.placements:
            tensor.place(np.ndarray(tensor.shape, tensor.dtype, arena, offset))


def _lifetimes(
    nodes: Sequence[Node], start: int, last_use: Mapping[Tensor, int]
) -> tuple[dict[Tensor, Lifetime], list[Tensor]]:
    """Those of the tensors that `nodes` write, and the tensors that cannot lie in an arena."""
    lifetimes, apart = {}, []
    for position, node in enumerate(nodes, start):
        inputs = set(node.inputs)
        for tensor in (*node.outputs, *node.temporaries):
            if tensor.is_dynamic or tensor.is_known or tensor in inputs:
                continue
            if tensor.is_variable or tensor.dtype.hasobject:
                apart.append(tensor)
            else:
                last = max(position, last_use.get(tensor, position))
                lifetimes[tensor] = Lifetime(tensor.nbytes, position, last)
    return lifetimes, apart
