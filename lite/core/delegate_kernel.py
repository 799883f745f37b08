"""The runtime's side of a delegate's node: it supplies inner shapes and contains failures."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence

from lite.core.node_graph import NodeGraph
from lite.core.preparation import Outcome, Preparation, shapes_key
from lite.core.protocol import Context, Delegate, Node, Registration
from lite.core.repeating import Calls, repeating_calls, unwrapped
from lite.core.shape_cache import ShapeCache
from lite.core.spec import ValueNotKnown
from lite.errors import CancelledError, DelegateError, LimitError, NodeError


class DelegateKernel:
    """Wraps a delegate's registration for one partition.

    A `NodeError` from the delegate blames the model or its inputs, and passes through. Any other
    exception blames the delegate, and from then on the partition runs on the CPU kernels.
    """

    def __init__(
        self, graph: NodeGraph, delegate: Delegate, registration: Registration, members: Sequence[Node]
    ) -> None:
        self._graph = graph
        self._delegate = delegate
        self._registration, self._invoke = registration, unwrapped(registration.invoke)
        self._members = members
        self._has_dynamic_member = False
        self._has_failed = False
        self._preparations: ShapeCache[Preparation] = ShapeCache(graph.shared.budget)

    def prepare_members(self, context: Context, node: Node) -> None:
        """Work out the inner shapes by the replaced nodes' own rules, as far as they are static."""

        def prepare(member: Node) -> Outcome | None:
            if member.registration is not None:
                return self._graph.prepare_node(context, member)
            self._delegate.PrepareUnresolved(context, member)
            return None

        key = shapes_key(node.inputs)
        earlier = self._preparations.get(key)
        with self._graph.shared.shapes_only():
            preparation = Preparation.of(self._members, prepare, earlier)
        if preparation is not earlier:
            self._preparations.put(key, preparation, preparation.nbytes)
        self._has_dynamic_member = preparation.has_dynamic_end
        for member in self._members[len(preparation.nodes) :]:
            for tensor in member.outputs:
                if not tensor.is_constant:
                    tensor.forget_preparation()
                    tensor.make_dynamic()

    def invoke_members(self, context: Context) -> None:
        for member in self._members:
            if self._has_dynamic_member or member.registration is None:
                self._graph.prepare_node(context, member)
            for tensor in (*member.outputs, *member.temporaries):
                tensor.allocate()
            self._graph.invoke_node(context, member)

    def prepare(self, context: Context, node: Node) -> None:
        self.prepare_members(context, node)
        if self._registration.prepare is not None and not self._has_failed:
            self._attempt(self._registration.prepare, context, node)

    def invoke(self, context: Context, node: Node) -> None:
        if not self._has_failed:
            try:
                return self._invoke(context, node)
            except Exception as error:
                self._contain(error, node)
        self.invoke_members(context)

    def calls(self, node: Node) -> Calls | None:
        return None if self._has_failed else repeating_calls(self._registration.invoke, node)

    def free(self, context: Context, user_data: object) -> None:
        self._preparations.clear()
        if self._registration.free is not None:
            self._registration.free(context, user_data)

    def _attempt(self, callback: Callable[[Context, Node], None], context: Context, node: Node) -> None:
        try:
            callback(context, node)
        except Exception as error:
            self._contain(error, node)

    def _contain(self, error: Exception, node: Node) -> None:
        blames_the_model = isinstance(error, NodeError | LimitError | CancelledError)
        if blames_the_model and not isinstance(error, ValueNotKnown):
            raise error
        has_substitute = all(member.registration is not None for member in self._members)
        self._has_failed, node.may_share = has_substitute, None
        failure = DelegateError(
            error.cause if isinstance(error, DelegateError) else f"{type(error).__name__}: {error}",
            remedy=(error.remedy if isinstance(error, DelegateError) else "")
            + " These nodes run on the CPU kernels from now on." * has_substitute,
            where=self._graph.where(node),
        )
        failure.remedy = failure.remedy.strip()
        if not (self._delegate.fallback and has_substitute):
            raise failure from error
        warnings.warn(str(failure), RuntimeWarning, stacklevel=2)
