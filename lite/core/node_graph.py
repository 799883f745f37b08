"""The tensors and nodes of a subgraph, the order in which they run, and the calls of one node's kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from lite.core import dependencies, diagnostics
from lite.core.preparation import Outcome, Twins
from lite.core.protocol import Context, Node
from lite.core.shared_state import SharedState
from lite.core.tensor import Tensor
from lite.errors import LiteError
from lite.schema import SubgraphDef, TensorDef, TensorType


class Checkpoint(NamedTuple):
    """Delegates only change the plan and append nodes, so this is all that it takes to undo their work."""

    plan: list[int]
    node_count: int


class NodeGraph:
    """It knows neither which delegates there are, nor where values lie. Only its methods change it."""

    def __init__(self, shared: SharedState, index: int, definition: SubgraphDef) -> None:
        self.shared = shared
        self.index = index
        self.tensors = [Tensor(i, tensor, shared.ledger) for i, tensor in enumerate(definition.tensors)]
        self.inputs = [self.tensors[i] for i in definition.inputs]
        self.outputs = [self.tensors[i] for i in definition.outputs]
        self.interface = {*self.inputs, *self.outputs}
        """What the application sets and reads: the inputs, the outputs, and whatever signatures name."""
        self.nodes: list[Node] = []
        """The model's nodes, at their indices in the file, then those of delegates."""
        self.execution_plan: list[int] = []
        self.is_preparing = False
        self.twins = Twins()
        self._model_tensor_count = len(definition.tensors)
        self._model_node_count = len(definition.operators)
        self._control_edges = list(definition.control_edges)
        self._replaced: dict[int, Callable[[Context], None]] = {}

    def model_nodes(self) -> list[Node]:
        return self.nodes[: self._model_node_count]

    def planned_nodes(self) -> list[Node]:
        return [self.nodes[index] for index in self.execution_plan]

    def predecessors(self) -> dict[int, set[int]]:
        return dependencies.predecessors(self.planned_nodes(), self._control_edges)

    def kept_tensors(self) -> Sequence[Tensor]:
        """Those whose values must be there after a run."""
        if self.shared.preserve_all_tensors:
            return self.tensors[: self._model_tensor_count]
        return [tensor for tensor in self.tensors if tensor.is_variable or tensor in self.interface]

    def where(self, node: Node | None = None) -> str:
        return f"{self.shared.model_name}, subgraph {self.index}" + (f", {node}" if node else "")

    def blame(self, node: Node | None, error: Exception) -> NoReturn:
        diagnostics.blame(error, self.where(node), self.inputs if self.index == 0 else ())

    # Changing the graph

    def set_nodes(self, context: Context, nodes: Sequence[Node]) -> None:
        """Take the model's nodes, and run each kernel's `init`."""
        for node in nodes:
            if node.registration is not None and node.registration.init is not None:
                node.user_data = self._call(node.registration.init, context, node, node)
            self.nodes.append(node)
        self.execution_plan = [node.index for node in nodes]
        self._control_edges += dependencies.control_edges(nodes)

    def add_tensors(self, count: int, type: TensorType) -> list[Tensor]:
        definition, first = TensorDef("", type, (0,), (0,)), len(self.tensors)
        added = [Tensor(first + offset, definition, self.shared.ledger) for offset in range(count)]
        self.tensors.extend(added)
        return added

    def add_delegate_node(self, node: Node, invoke_replaced: Callable[[Context], None]) -> None:
        self.nodes.append(node)
        self._replaced[node.index] = invoke_replaced

    def replan(self, plan: list[int]) -> None:
        self.execution_plan = plan

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.execution_plan, len(self.nodes))

    def restore(self, context: Context, checkpoint: Checkpoint) -> None:
        """Go back to that plan, and free the nodes that came after it."""
        self.execution_plan = checkpoint.plan
        while len(self.nodes) > checkpoint.node_count:
            node = self.nodes.pop()
            self._replaced.pop(node.index, None)
            user_data, node.user_data = node.user_data, None
            if node.registration is not None and node.registration.free is not None:
                self._call(node.registration.free, context, user_data, node)

    # Calling kernels

    def prepare_node(self, context: Context, node: Node) -> Outcome | None:
        """Returns the outcome, if it can be put back for the same input shapes."""
        if node.index >= self._model_node_count or self.nodes[node.index] is not node:
            self._prepare_anew(context, node)  # a partition, or a copy of a node
            return None
        return self.twins.prepare(node, functools.partial(self._prepare_anew, context))

    def _prepare_anew(self, context: Context, node: Node) -> None:
        if node.registration is None:
            raise diagnostics.unresolved([(node, diagnostics.HOW_TO_RESOLVE)], self.where(node))
        if node.partition is None:
            if node.outputs and all(tensor.constant_key is not None for tensor in node.outputs):
                return
            for tensor in node.outputs:
                if tensor not in node.inputs:
                    tensor.forget_preparation()
        if node.registration.prepare is not None:
            self._prepare_with(node.registration.prepare, context, node)

    def prepare_all(self, context: Context) -> bool:
        """Prepare the model's nodes, so that a delegate sees true shapes, folded values and bad nodes.

        After a dynamic tensor the shapes are guesses; the delegate's kernels get the real ones later.
        The result says whether choices made now can outlast a resize: not if a node has a `problem`.
        """
        partitions = (node.partition for node in self.nodes)
        owners = {index: p.delegate for p in partitions if p for index in p.nodes_to_replace}
        is_sound = True
        with self.shared.shapes_only():
            for node in self.model_nodes():
                node.problem = None
                try:
                    if node.registration is not None:
                        self.prepare_node(context, node)
                    elif node.index in owners:
                        self._prepare_with(owners[node.index].PrepareUnresolved, context, node)
                except LiteError as error:
                    node.problem, is_sound = error.cause, False
        return is_sound and not self._has_placeholder_shapes()

    def _has_placeholder_shapes(self) -> bool:
        """Converters write 1 for a free side, at which a network's later images are often empty."""
        is_as_declared = all(tensor.shape == tensor.definition.shape for tensor in self.inputs)
        is_free = any(-1 in tensor.definition.shape_signature for tensor in self.inputs)
        return (
            is_as_declared
            and is_free
            and any(0 in t.shape and not t.is_known for node in self.model_nodes() for t in node.outputs)
        )

    def invoke_node(self, context: Context, node: Node) -> None:
        if node.registration is not None and not node.is_folded:
            self._call(node.registration.invoke, context, node, node)

    def invoke_replaced(self, context: Context, node: Node) -> None:
        """Run the nodes that a delegate's node stands for, on the CPU kernels."""
        self._replaced[node.index](context)

    def unwind(self) -> None:
        self.is_preparing = False

    def _prepare_with(self, prepare: Callable[[Context, Node], None], context: Context, node: Node) -> None:
        was_preparing = self.is_preparing
        try:
            self.is_preparing = True
            self._call(prepare, context, node, node)
        finally:
            self.is_preparing = was_preparing

    def _call(self, callback: Callable[[Context, Any], Any], context: Context, given: Any, node: Node) -> Any:
        try:
            return callback(context, given)
        except Exception as error:
            self.blame(node, error)
