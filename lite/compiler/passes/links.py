"""What passes ask of the graph: who makes a value, and whether anyone else needs it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op, merged_nodes
from lite.compiler.values import Buffer, Value


class Links:
    """The graph's edges, kept true while ops are merged. `finish` writes the result back."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._producers = graph.producers()
        self._readers: defaultdict[Buffer, dict[Op, int]] = defaultdict(dict)
        for op in graph.ops:
            self._note_reads(op)
        self._positions = {op: position for position, op in enumerate(graph.ops)}

    def __contains__(self, op: Op) -> bool:
        return op in self._positions

    def producer(self, buffer: Buffer) -> Op | None:
        return self._producers.get(buffer)

    def readers(self, buffer: Buffer) -> Collection[Op]:
        return self._readers[buffer]

    def position(self, op: Op) -> int:
        """In running order."""
        return self._positions[op]

    def private_producer(self, value: Value, reader: Op) -> Op | None:
        """Who makes all of `value`, provided that nothing but `reader` wants it, and only as this value."""
        buffer = value.buffer
        if buffer.outside is not None or buffer.nbytes != value.nbytes:
            return None
        return self._producers.get(buffer) if self._readers[buffer] == {reader: 1} else None

    def merge(self, producer: Op, reader: Op, merged: Op) -> None:
        """Put `merged` in the place of `reader`, and drop `producer`."""
        merged.nodes = merged_nodes(producer, reader)
        for old in (producer, reader):
            for value in old.inputs:
                self._readers[value.buffer].pop(old, None)
        self._note_reads(merged)
        self._producers[merged.output.buffer] = merged
        del self._positions[producer]
        self._positions[merged] = self._positions.pop(reader)

    def finish(self) -> None:
        self._graph.ops = sorted(self._positions, key=self._positions.__getitem__)

    def _note_reads(self, reader: Op) -> None:
        for value in reader.inputs:
            counts = self._readers[value.buffer]
            counts[reader] = counts.get(reader, 0) + 1
