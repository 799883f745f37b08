"""Repeating a run without its checks, which are most of what the smallest models cost."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lite.core.protocol import Context, Node

Invoke: TypeAlias = Callable[[Context, Node], None]
Calls: TypeAlias = Sequence[Callable[[], None]]


@dataclass(frozen=True)
class Repeatable:
    """A kernel's `invoke`, with a quicker way to do the same again. Wrapping it hides that way."""

    invoke: Callable[[Context, Node], None]
    calls: Callable[[Node], Sequence[Callable[[], None]] | None]
    """Asked after a run: the calls that do the node's work while no storage moves and nothing else runs, or
    None. If all nodes of the primary subgraph have one call between them, later runs make only that."""

    def __call__(self, context: Context, node: Node) -> None:
        self.invoke(context, node)


def unwrapped(invoke: Invoke) -> Invoke:
    return invoke.invoke if isinstance(invoke, Repeatable) else invoke


def repeating_calls(invoke: Invoke, node: Node) -> Calls | None:
    return invoke.calls(node) if isinstance(invoke, Repeatable) else None


def only_call(nodes: Iterable[Node]) -> tuple[Node, Callable[[], None]] | None:
    """Of nodes that have just run: the one call that repeats them all, and its node."""
    found = []
    for node in nodes:
        calls = repeating_calls(node.registration.invoke, node) if node.registration else None
        if calls is None or any(tensor.buffer_handle is not None for tensor in node.inputs + node.outputs):
            return None
        found += [(node, call) for call in calls]
    return found[0] if len(found) == 1 else None
