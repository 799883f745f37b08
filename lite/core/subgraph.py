"""One graph of a model: preparing it, giving it memory and running it."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lite import limits
from lite.core import diagnostics
from lite.core.concurrency import concurrent_segment
from lite.core.context import SubgraphContext
from lite.core.delegation import Delegation, Offer, Order
from lite.core.node_graph import Checkpoint, NodeGraph
from lite.core.preparation import Outcome, Preparation, shapes_key
from lite.core.protocol import Delegate, Node
from lite.core.repeating import only_call
from lite.core.segment import Segment, last_uses
from lite.core.shape_cache import ShapeCache
from lite.core.shared_state import SharedState
from lite.core.spec import TensorSpec
from lite.core.tensor import Tensor
from lite.errors import LiteError, NodeError, ShapeError, StateError, UnsupportedOperatorError, known_as
from lite.schema import Array, Shape, SubgraphDef, TensorType
from lite.schema.calls import called_subgraphs
from lite.schema.input_shapes import shape_is_fixed


class State(enum.Enum):
    """Whether a subgraph is allocated. It is immutable under a delegate that takes static graphs only."""

    UNINVOKABLE = "uninvokable"
    INVOKABLE = "invokable"
    INVOKABLE_AND_IMMUTABLE = "invokable and immutable"


class _Usage(NamedTuple):
    """How a plan uses the tensors, whatever their shapes."""

    sources: list[Tensor]
    """What no node writes, and the variables. They have storage of their own, which outlives any plan."""
    variables: list[Tensor]
    last_use: dict[Tensor, int]


class _Prepared(NamedTuple):
    preparation: Preparation
    segment: Segment


class Subgraph:
    """One graph of a model, live in an interpreter. It has `tensors`, `inputs`, `outputs` and `nodes`."""

    def __init__(
        self, shared: SharedState, index: int, definition: SubgraphDef, subgraphs: Sequence[Subgraph]
    ) -> None:
        """`subgraphs` will hold all those of the interpreter."""
        self.shared = shared
        self.index = index
        self.definition = definition
        self._subgraphs = subgraphs
        self._graph = graph = NodeGraph(shared, index, definition)
        self.tensors, self.inputs, self.outputs = graph.tensors, graph.inputs, graph.outputs
        self.nodes, self.interface = graph.nodes, graph.interface
        self.context = SubgraphContext(graph, subgraphs)
        self.delegation = Delegation(graph, self.context, before_change=self.invalidate)
        self.segments: list[Segment] = []
        """The prepared parts of the plan. There are none while the subgraph is uninvokable."""
        self.is_busy = False
        """Whether it is being allocated, delegated or run, so that calling it now would be recursion."""
        self.priorities: Mapping[int, int] | None = None
        """None for serial runs. Otherwise delegates run at once, and take their nodes in this order."""
        self._usage: _Usage | None = None
        self._prepared: ShapeCache[_Prepared] = ShapeCache(shared.budget)
        self._preparations: list[Preparation] = []
        """Those of `segments`."""
        self._variables_are_due = True
        """Whether the next allocation resets them: it does after a resize, not after a new delegate."""

    @property
    def state(self) -> State:
        """Whether it can be invoked."""
        if not self.segments:
            return State.UNINVOKABLE
        return State.INVOKABLE_AND_IMMUTABLE if self.delegation.is_static else State.INVOKABLE

    @property
    def execution_plan(self) -> list[int]:
        return self._graph.execution_plan

    def planned_nodes(self) -> list[Node]:
        """The nodes that run, in order: the model's, and those that stand for delegates' partitions."""
        return self._graph.planned_nodes()

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        self._graph.set_nodes(self.context, nodes)

    def where(self, node: Node | None = None) -> str:
        return self._graph.where(node)

    # Delegating

    def ModifyGraphWithDelegate(self, delegate: Delegate) -> None:
        """Offer this subgraph alone to `delegate`, ahead of the default. If that fails, nothing remains."""
        self.adopt(self.delegation.order.adding(Offer(delegate)))

    def adopt(self, order: Order) -> None:
        try:
            self.is_busy = True
            self.delegation.adopt(order)
        finally:
            self.is_busy = False

    @contextlib.contextmanager
    def trying(self, delegate: Delegate) -> Iterator[Mapping[int, str]]:
        """Apply `delegate` for the time of the block, which gets its refusals."""
        order = self.delegation.order
        self.ModifyGraphWithDelegate(delegate)
        try:
            yield self.delegation.applications[-1].refusals
        finally:
            self.delegation.follow(order)

    # Preparing

    def ResizeInputTensor(self, tensor: Tensor, shape: Shape) -> None:
        """Give an input a new shape. The subgraph must then be allocated again."""
        if shape == tensor.shape:
            return
        if tensor.is_constant:
            raise ShapeError(f"{tensor} is a constant", remedy="Resize an input.", where=self.where())
        if self.definition.has_fixed_shapes:
            raise shape_is_fixed(tensor.definition, shape).at(self.where())
        try:
            tensor.check_shape(shape)
        except LiteError as error:
            raise error.at(self.where()) from None
        self._drop_segments(0)
        self.delegation.before_resize()
        self._variables_are_due = True
        tensor.resize(shape)

    def AllocateTensors(self) -> None:
        """Prepare the nodes and give the tensors storage, unless that is done."""
        if self.segments:
            return
        try:
            self.is_busy = True
            self._allocate()
            if self.delegation.grant_new_choices():
                self._allocate()
        except LiteError as error:
            error.at(self.where())
            raise
        finally:
            self.is_busy = False

    def invalidate(self) -> None:
        """Forget all that was prepared, since the plan or a setting changes. A resize does not call this."""
        self._drop_segments(0)
        self._usage = None
        self._prepared.clear()
        self._preparations.clear()

    def reset_variables(self) -> None:
        _reset(tensor for tensor in self.tensors if tensor.is_variable)

    def prepare_node(self, node: Node) -> None:
        self._graph.prepare_node(self.context, node)

    def _allocate(self) -> None:
        self.context.asking_to_choose.clear()
        self.delegation.complete()
        if self._usage is None:
            self._require_resolved()
            self._usage = self._find_usage()
        for tensor in self._usage.sources:
            tensor.allocate()
        if self._variables_are_due:
            _reset(self._usage.variables)
            self._variables_are_due = False
        self._add_segment(0, shapes_key(self._usage.sources))

    def _require_resolved(self) -> None:
        """Nodes after a dynamic tensor, and what they call, are prepared only in a run: too late for this."""
        reached = [self]
        for subgraph in reached:
            for node in () if subgraph.delegation.has_undone else subgraph.planned_nodes():
                if node.registration is None:
                    raise subgraph._unresolved(node)
                if node.registration.has_side_effects and not node.is_custom:
                    called = (self._subgraphs[index] for _, index in called_subgraphs(node.options))
                    reached.extend(callee for callee in called if callee not in reached)

    def _unresolved(self, first: Node) -> UnsupportedOperatorError:
        """One error for all the custom operators that are left, in every subgraph."""
        planned = ((subgraph, node) for subgraph in self._subgraphs for node in subgraph.planned_nodes())
        remedies = [
            (node, subgraph.delegation.how_to_resolve(node))
            for subgraph, node in ((self, first), *planned)
            if node.registration is None
        ]
        return diagnostics.unresolved(remedies, self.where(first))

    def _find_usage(self) -> _Usage:
        nodes = self._graph.model_nodes()
        read = {tensor for node in nodes for tensor in node.inputs}
        written = {tensor for node in nodes for tensor in set(node.outputs).difference(node.inputs)}
        variables = [tensor for tensor in self.tensors if tensor.is_variable]
        sources = read.union(self.interface).difference(written).union(variables)
        last_use = last_uses(self.planned_nodes(), self._graph.kept_tensors())
        return _Usage([tensor for tensor in sources if not tensor.is_constant], variables, last_use)

    def _preparer(self) -> Callable[[Node], Outcome | None]:
        return functools.partial(self._graph.prepare_node, self.context)

    def _add_segment(self, start: int, key: Hashable) -> None:
        """Prepare the plan from that position on. `key` tells all the shapes before it."""
        assert self._usage is not None
        graph, last_use, earlier = self._graph, self._usage.last_use, self._prepared.get(key)
        plan = graph.execution_plan
        nodes = (self.nodes[plan[position]] for position in range(start, len(plan)))
        preparation = Preparation.of(nodes, self._preparer(), earlier and earlier.preparation)
        if self.priorities is not None:
            segment = concurrent_segment(graph, preparation.nodes, start, last_use, self.priorities)
        elif earlier and preparation is earlier.preparation:
            segment = earlier.segment
            segment.occupy()
        else:
            segment = Segment(self.shared, preparation.nodes, start, last_use)
            self._prepared.put(key, _Prepared(preparation, segment), 3 * preparation.nbytes)
        self._preparations[len(self.segments) :] = [preparation]
        self.segments.append(segment)

    def _drop_segments(self, first: int) -> None:
        dropped, self.shared.shortcut = self.segments[first:], None
        del self.segments[first:]  # at once, so that Ctrl-C leaves none half released
        for segment in dropped:
            segment.release()

    # Running

    def Invoke(self) -> None:
        """Run the plan on the values that the inputs hold."""
        if not self.segments:
            raise known_as(
                "Invoke called on model that is not ready",
                StateError(
                    "the tensors are not allocated",
                    remedy="Call AllocateTensors before Invoke, and again after resizing an input.",
                    where=self.where(),
                ),
            )
        shared, context, node = self.shared, self.context, None
        is_watched = shared.profiler is not None or shared.poison_released_memory
        segment, count, shared.shortcut = self.segments[0], 1, None
        try:
            self.is_busy = True
            while True:
                for node, invoke in segment.calls:
                    if shared.deadline is not None:
                        shared.check_deadline()
                    if is_watched:
                        segment.invoke_watched(context, node)
                    else:
                        invoke(context, node)
                if segment.end == len(self._graph.execution_plan):
                    return
                segment, count = self._segment_after(segment, count), count + 1
        except Exception as error:
            self._graph.blame(node, error)
        finally:
            self.is_busy = False

    def shortcut(self) -> Callable[[], None] | None:
        """After a run: one call that repeats it, if the plan comes down to that."""
        shared, segment, blame = self.shared, self.segments[0], self._graph.blame
        is_watched = shared.profiler is not None or shared.poison_released_memory
        if is_watched or segment.dynamic_outputs or self.priorities is not None:
            return None
        if (found := only_call(node for node, _ in segment.calls)) is None:
            return None
        node, call = found

        def repeat() -> None:
            try:
                call()
            except Exception as error:
                blame(node, error)

        return repeat

    def _segment_after(self, segment: Segment, position: int) -> Segment:
        shapes = [tensor.shape for tensor in segment.dynamic_outputs]
        if shapes != segment.shapes_seen:
            segment.shapes_seen = None  # in case preparing fails
            self._drop_segments(position)
            for tensor in segment.dynamic_outputs:
                tensor.allocate()
            self._add_segment(segment.end, (self._preparations[position - 1], *shapes))
            segment.shapes_seen = shapes
        return self.segments[position]

    # As the callee of a control-flow operator

    def prepare_call(self, arguments: Sequence[TensorSpec]) -> list[TensorSpec]:
        """Prepare for arguments like these. An output is dynamic if its shape is not known yet."""
        if len(arguments) != len(self.inputs):
            raise NodeError(
                f"subgraph {self.index} takes {len(self.inputs)} inputs but is given {len(arguments)}",
                remedy="Convert the model again.",
            )
        for tensor, argument in zip(self.inputs, arguments, strict=True):
            argument.require_type(tensor.type)
        shapes, nodes = [argument.shape for argument in arguments], self._graph.model_nodes()
        # Only a delegate can tell the shapes after an operator that has no kernel.
        if self.shared.wants_shapes_only and all(node.registration for node in nodes):
            with self.entered():
                self._resize_to(shapes)
                if not self.segments:
                    count = len(Preparation.of(nodes, self._preparer(), None).nodes)
        else:
            self._allocate_for(shapes)
        if self.segments:
            nodes, count = self.planned_nodes(), self.segments[0].end
        unsettled = {tensor for node in nodes[count:] for tensor in node.outputs}
        unsettled.update(t for node in nodes[:count][-1:] for t in node.outputs if t.is_dynamic)
        return [t.dynamic() if t in unsettled else t.with_shape(*t.shape) for t in self.outputs]

    def call(self, arguments: Sequence[Array]) -> list[Array]:
        """Run on `arguments`, whose types `prepare_call` has checked, and return copies of the outputs."""
        self._allocate_for([argument.shape for argument in arguments])
        for tensor, argument in zip(self.inputs, arguments, strict=True):
            tensor.assign(argument)
        with self.entered():
            self.Invoke()
        return [tensor.data.copy() for tensor in self.outputs]

    def entered(self) -> contextlib.AbstractContextManager[None]:
        """A context in which the subgraph is busy, so that subgraphs that call each other get an error."""
        return _Entry(self)

    def _allocate_for(self, shapes: Sequence[Shape]) -> None:
        with self.entered():
            self._resize_to(shapes)
            self.AllocateTensors()

    def _resize_to(self, shapes: Sequence[Shape]) -> None:
        for tensor, shape in zip(self.inputs, shapes, strict=True):
            self.ResizeInputTensor(tensor, shape)

    # Ending

    def unwind(self) -> None:
        """Clear the marks of a call that Ctrl-C or a fork cut short."""
        self.is_busy = False
        self._graph.unwind()

    def close(self) -> None:
        """Free every kernel and all storage."""
        self.context.release_buffer_handles()
        self.delegation.follow(Order())
        self.invalidate()
        self._graph.twins.clear()
        self._graph.restore(self.context, Checkpoint(plan=[], node_count=0))
        for tensor in self.tensors:
            tensor.place(None)

    def redefine(self, definition: SubgraphDef) -> None:
        """After `close`: keep no reference to the model, only this description."""
        self.definition = definition
        for tensor in self.tensors:  # those that kernels added may hold folded constants too
            is_added = tensor.index >= len(definition.tensors)
            tensor.redefine(tensor.definition if is_added else definition.tensors[tensor.index])


def _reset(variables: Iterable[Tensor]) -> None:
    for tensor in variables:
        if tensor.has_data:
            offset = tensor.quantization if tensor.type is TensorType.INT8 else None
            tensor.data_is_stale = False
            tensor.data[...] = min(max(offset.zero_point, -128), 127) if offset else 0


class _Entry:
    """One subgraph's call of another. Loops make one on each turn, which is too often for a generator."""

    __slots__ = ("_callee",)

    def __init__(self, callee: Subgraph) -> None:
        self._callee = callee

    def __enter__(self) -> None:
        callee = self._callee
        if callee.is_busy:
            raise NodeError(f"subgraph {callee.index} calls itself", remedy="Express recursion as a loop.")
        limits.enforce("nesting", callee.shared.nesting + 1, "the depth of subgraph calls")
        callee.is_busy = True
        callee.shared.nesting += 1

    def __exit__(self, *exception: object) -> None:
        self._callee.is_busy = False
        self._callee.shared.nesting -= 1
