"""Operators that run other subgraphs: branches, loops, initializers and composites."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from lite.core import Context, Node, Registration, Repeatable, Tensor, TensorSpec
from lite.core.protocol import Callee
from lite.errors import NodeError, ShapeError
from lite.kernels.definition import CONVERT_AGAIN, register
from lite.kernels.inlined_body import InlinedBody, resized
from lite.kernels.versions import supported_versions
from lite.schema import Array, TensorType

Callback = Callable[[Context, Node], None]


def _register(name: str, prepare: Callback, invoke: Callback) -> None:
    versions = supported_versions(name)
    register(
        Registration(name=name, versions=versions, prepare=prepare, invoke=invoke, has_side_effects=True)
    )


def _arguments(node: Node) -> tuple[Tensor, ...]:
    if None in node.operands:
        raise NodeError(f"input {node.operands.index(None)} is missing", remedy=CONVERT_AGAIN)
    return node.inputs


def _require_results(callee: Callee, receivers: Sequence[Tensor]) -> None:
    if len(callee.outputs) != len(receivers):
        raise NodeError(
            f"subgraph {callee.index} has {len(callee.outputs)} outputs, not {len(receivers)}",
            remedy=CONVERT_AGAIN,
        )
    for result, receiver in zip(callee.outputs, receivers, strict=True):
        if result.type != receiver.type:
            raise NodeError(f"subgraph {callee.index} yields {result} for {receiver}", remedy=CONVERT_AGAIN)


def _require_single(spec: TensorSpec, role: str) -> None:
    if spec.size != 1:
        raise ShapeError(f"the {role} is {spec}", remedy="It must have exactly one element.")


def _run(callee: Callee, arguments: Sequence[Array], fresh: Iterable[int]) -> None:
    """Run `callee`, copying in only the arguments at the `fresh` positions."""
    for tensor, argument in zip(callee.inputs, arguments, strict=True):
        if tensor.shape != argument.shape:
            callee.prepare_call(
                [t.with_shape(*a.shape) for t, a in zip(callee.inputs, arguments, strict=True)]
            )
            break
    callee.AllocateTensors()
    for position in fresh:
        callee.inputs[position].assign(arguments[position])
    with callee.entered():
        callee.Invoke()


# One call: IF, STABLEHLO_CASE and STABLEHLO_COMPOSITE


class Branches:
    """The subgraphs of which a node calls one, as far as its shapes leave a choice."""

    def __init__(self, callees: Sequence[Callee], arguments: Sequence[Tensor]) -> None:
        self._callees, self._arguments = callees, arguments

    @functools.cached_property
    def inlined(self) -> Sequence[InlinedBody] | None:
        bodies = []
        for callee in self._callees:
            if (body := InlinedBody.of(callee, self._arguments, range(len(self._arguments)))) is None:
                return None
            bodies.append(body)
        return bodies

    def results_for(self, values: Sequence[Array]) -> list[Array] | None:
        """What the first subgraph gives for these arguments, found by folding. None if it does not fold."""
        arguments = [resized(tensor, *tensor.shape) for tensor in self._arguments]
        for argument, value in zip(arguments, values, strict=True):
            argument.make_known(value)
        body = InlinedBody.of(self._callees[0], arguments, range(len(arguments)))
        if body is None or not all(tensor.is_known for tensor in body.outputs):
            return None
        return [tensor.data for tensor in body.outputs]


def _prepare_one_of(
    context: Context, node: Node, branches: Sequence[int], arguments: Sequence[Tensor]
) -> None:
    """An output is static if every branch gives it the same shape."""
    results = []
    node.user_data = Branches([context.GetSubgraph(index) for index in branches], arguments)
    for index in dict.fromkeys(branches):
        callee = context.GetSubgraph(index)
        _require_results(callee, node.outputs)
        results.append(callee.prepare_call(arguments))
    for output, first, *others in zip(node.outputs, *results, strict=True):
        if any(spec.is_dynamic or spec.shape != first.shape for spec in (first, *others)):
            output.make_dynamic()
        else:
            context.ResizeTensor(output, first.shape)


def _call(context: Context, node: Node, index: int, arguments: Sequence[Tensor]) -> None:
    callee = context.GetSubgraph(index)
    _run(callee, [tensor.data for tensor in arguments], range(len(arguments)))
    for output, result in zip(node.outputs, callee.outputs, strict=True):
        output.assign(result.data)


def _branches(node: Node) -> Sequence[int]:
    """The subgraphs, in the order of the selector's values: false comes before true."""
    if node.name == "IF":
        return node.options.else_subgraph_index, node.options.then_subgraph_index
    return tuple(node.options.branch_subgraph_indices)


def _chosen_branch(node: Node) -> int:
    branches, choice = _branches(node), int(node.inputs[0].data.item())
    return branches[choice if 0 <= choice < len(branches) else -1]


def _prepare_branching(context: Context, node: Node, selector_type: TensorType) -> None:
    if not _arguments(node) or not _branches(node):
        raise NodeError("it needs a selector and at least one branch", remedy=CONVERT_AGAIN)
    selector, *arguments = node.inputs
    selector.require_type(selector_type)
    _require_single(selector, "selector")
    # A selector that follows from shapes often guards a branch that these shapes would not fit.
    possible = [_chosen_branch(node)] if selector.is_known else _branches(node)
    _prepare_one_of(context, node, possible, arguments)


def _invoke_branching(context: Context, node: Node) -> None:
    _call(context, node, _chosen_branch(node), node.inputs[1:])


def _prepare_composite(context: Context, node: Node) -> None:
    _prepare_one_of(context, node, [node.options.decomposition_subgraph_index], _arguments(node))


def _invoke_composite(context: Context, node: Node) -> None:
    _call(context, node, node.options.decomposition_subgraph_index, node.inputs)


_register("IF", functools.partial(_prepare_branching, selector_type=TensorType.BOOL), _invoke_branching)
_register(
    "STABLEHLO_CASE", functools.partial(_prepare_branching, selector_type=TensorType.INT32), _invoke_branching
)
_register("STABLEHLO_COMPOSITE", _prepare_composite, _invoke_composite)


# WHILE


class Loop:
    """A loop's subgraphs, and which carried values must be copied on each turn."""

    def __init__(self, condition: Callee, body: Callee, carried: Sequence[Tensor]) -> None:
        self.condition, self.body, self._carried = condition, body, carried
        read = {index for operator in condition.definition.operators for index in operator.inputs}
        read.update(condition.definition.outputs)
        self.tested = [i for i, tensor in enumerate(condition.inputs) if tensor.index in read]
        # Converters pass weights through the body as carried values. Those are copied in only once.
        self.changing = [i for i, result in enumerate(body.outputs) if result is not body.inputs[i]]
        self.moved = [i for i in self.changing if body.outputs[i] in body.inputs]

    @functools.cached_property
    def inlined_body(self) -> InlinedBody | None:
        return self._inlined(self.body)

    @functools.cached_property
    def inlined(self) -> Sequence[InlinedBody] | None:
        """The condition and the body."""
        condition = self.inlined_body and self._inlined(self.condition)
        return (condition, self.inlined_body) if condition and self.inlined_body else None

    def _inlined(self, subgraph: Callee) -> InlinedBody | None:
        fixed = [i for i in range(len(self._carried)) if i not in self.changing]
        return InlinedBody.of(subgraph, self._carried, fixed)

    def run(self, context: Context, values: list[Array]) -> list[Array]:
        fresh: Sequence[int] = range(len(values))
        while self._holds(values):
            context.CheckCancelled()
            _run(self.body, values, fresh)
            for position in (fresh := self.changing):
                values[position] = self.body.outputs[position].data
            for position in self.moved:  # these lie in inputs that the next turn overwrites
                values[position] = values[position].copy()
        return values

    def _holds(self, values: Sequence[Array]) -> bool:
        with self.body.entered():  # the values lie in the body's tensors, so nothing may run it now
            _run(self.condition, values, self.tested)
        verdict = self.condition.outputs[0]
        _require_single(verdict, "loop's condition")
        return bool(verdict.data.item())


def _prepare_while(context: Context, node: Node) -> None:
    carried = _arguments(node)
    condition = context.GetSubgraph(node.options.cond_subgraph_index)
    body = context.GetSubgraph(node.options.body_subgraph_index)
    if condition is body or len(condition.outputs) != 1:
        raise NodeError(
            f"subgraph {condition.index} is not a condition with one output", remedy=CONVERT_AGAIN
        )
    _require_results(body, carried)
    _require_results(body, node.outputs)
    condition.outputs[0].require_type(TensorType.BOOL)
    (verdict,) = condition.prepare_call(carried)
    if not verdict.is_dynamic:
        _require_single(condition.outputs[0], "loop's condition")
    specs: Sequence[TensorSpec] = body.prepare_call(carried)
    node.user_data = loop = Loop(condition, body, carried)
    if any(spec.is_dynamic for spec in specs) and loop.inlined_body:
        specs = loop.inlined_body.outputs
    results = zip(specs, carried, strict=True)
    # One shape that changes may change any other on a later turn.
    is_invariant = all(not after.is_dynamic and after.shape == before.shape for after, before in results)
    for output, initial in zip(node.outputs, carried, strict=True):
        if is_invariant:
            context.ResizeTensor(output, initial.shape)
        else:
            output.make_dynamic()


def _invoke_while(context: Context, node: Node) -> None:
    finals = node.user_data.run(context, [tensor.data for tensor in node.inputs])
    for output, value in zip(node.outputs, finals, strict=True):
        output.assign(value)


_register("WHILE", _prepare_while, _invoke_while)


# CALL_ONCE


def _prepare_call_once(context: Context, node: Node) -> None:
    initializer = context.GetSubgraph(node.options.init_subgraph_index)
    if node.operands or node.outputs or initializer.inputs or initializer.outputs:
        raise NodeError("neither it nor its subgraph may have inputs or outputs", remedy=CONVERT_AGAIN)
    initializer.prepare_call([])
    node.user_data = ("initialized", initializer.index)


def _invoke_call_once(context: Context, node: Node) -> None:
    # Once for the interpreter, not for the node: each signature has a node for the same initializer.
    if node.user_data not in context.resources:
        _call(context, node, node.options.init_subgraph_index, [])
        context.resources[node.user_data] = True


_register("CALL_ONCE", _prepare_call_once, Repeatable(_invoke_call_once, calls=lambda _: ()))
