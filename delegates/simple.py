"""The base class for most delegates: say which nodes you cannot take, and compile the rest."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Self

from lite.core import (
    Context,
    Delegate,
    DelegateFlags,
    DelegateParams,
    Grouping,
    Node,
    Registration,
    Repeatable,
    Tensor,
)
from lite.delegates.cache import CacheEntry, source_digest
from lite.delegates.legalising import Assessment, Legaliser
from lite.delegates.options import (
    OPTION_NAMES,
    DelegateOptions,
    planned_nodes,
    require_known_options,
    with_folded,
)
from lite.delegates.partition import Calls, Compiled, InPlace, Partition, RepeatableRun, asked_reason
from lite.delegates.tolerance import Tolerance
from lite.editing.replacement import Rewrite, require_rewrites
from lite.errors import DelegateError, NodeError, ShapeError, quoted
from lite.kernels.shared import override_in
from lite.schema import compiled
from lite.schema.calls import calls_subgraphs

__all__ = ["Partition", "SimpleDelegate"]

_log = logging.getLogger("lite.delegation")


class _RemembersArguments:
    """A delegate's attributes would not do for a cache key: some change as it works."""

    _own_arguments = ""

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        made = super().__new__(cls)
        own = {name: options[name] for name in sorted(options) if name not in OPTION_NAMES}
        made._own_arguments = repr((arguments, own))
        return made


class SimpleDelegate(Delegate, _RemembersArguments):
    """Subclasses define `why_not` and `compile`. Resizing and dynamic shapes are handled here."""

    flags = DelegateFlags.ALLOW_DYNAMIC_TENSORS
    tolerance: Tolerance | float = Tolerance()
    """What the conformance kit and ``lite diff`` hold the delegate to."""
    rewrites: Sequence[Rewrite] = ()
    """Ways to turn nodes that it refuses into ones that it takes. The first that helps is used."""
    compiled_version = "1"
    """Change it when `deserialize` can no longer read what `serialize` wrote before."""
    common_options = DelegateOptions()

    def __init__(self, **options: Any) -> None:
        """The keywords are the fields of `DelegateOptions`."""
        require_known_options(self.name, options)
        self.common_options = DelegateOptions(**options)
        if "fallback" in options:
            self.fallback = options["fallback"]

    # For a subclass to define

    def why_not(self, node: Node) -> str | None:
        """Why the delegate cannot run this well-formed node, or None if it can."""
        raise self._missing("why_not")

    def why_not_partition(self, partition: Partition) -> str | None:
        """Why it cannot run these supported nodes as one, or None. It is then offered smaller pieces."""
        return None

    def compile(self, partition: Partition) -> Compiled:
        """A function from the arrays of `partition.inputs` to those of `partition.outputs`.

        It is called again for each new set of input shapes. The latest 8 results are kept, or if they have
        an attribute `nbytes`, as many as `lite.limits.prepared_bytes` allows.
        """
        raise self._missing("compile")

    def compile_in_place(self, partition: Partition) -> Callable[[], None]:
        """Override this instead of `compile` to read and write each tensor's `data` yourself.

        The function may have an attribute `in_place`: the pairs of an input and an output for which it is
        still right if the two are the very same memory. See `Node.may_share`.
        """
        folder = self.common_options.cache_dir
        if folder is None or any(map(calls_subgraphs, partition.nodes)):
            return InPlace(self.compile(partition), partition)
        entry = CacheEntry(
            folder, self.cache_key(), self._label(partition.inputs, partition.outputs), partition
        )
        if (program := entry.read()) is not None:
            return InPlace(self.deserialize(program), partition)
        function = self.compile(partition)
        entry.write(self._serialized(function))
        return InPlace(function, partition)

    def output_shapes(self, node: Node) -> Sequence[Sequence[int]]:
        """The output shapes of a claimed custom operator that has no CPU kernel, for its present inputs.

        Unless this is overridden, they are those in the file, and the inputs cannot be resized.
        """
        if resized := _resized_inputs(node):
            raise ShapeError(
                f"nothing gives the output shapes of {node} for {resized[0]}",
                remedy=f"Define output_shapes in delegate {quoted(self.name)}, or do not resize.",
            )
        return [tensor.definition.shape for tensor in node.outputs]

    def serialize(self, compiled: Any) -> bytes:
        """What `compile` returned, as bytes. With `deserialize`, this gives ``lite compile`` and a cache."""
        raise self._missing("serialize")

    def deserialize(self, data: bytes) -> Compiled:
        """The inverse of `serialize`. The bytes have passed a checksum, but anyone may have written them."""
        raise self._missing("deserialize")

    def cache_key(self) -> str:
        """What decides the result of `compile`, besides the partition.

        By default that is the files of the class and its bases, and its own arguments to the constructor.
        """
        return repr((type(self).__qualname__, source_digest(type(self)), self._own_arguments))

    # Claiming

    def Prepare(self, context: Context) -> None:
        if self.common_options.cache_dir is not None and not can_serialize(self):
            raise DelegateError(
                "it has nothing to keep in cache_dir", remedy="Define serialize and deserialize."
            )
        supported = []
        for index, reason in self.verdicts(context).items():
            if reason:
                context.ReportRefusal(index, reason)
            else:
                supported.append(index)
        if self._active_rewrites and _log.isEnabledFor(logging.INFO):
            for index, names in self.rewritten(context).items():
                _log.info("delegate %s rewrites node %d with %s", quoted(self.name), index, names)
        self.claim(context, self.common_options.select(context, supported))

    def verdicts(self, context: Context) -> dict[int, str | None]:
        """For each node that is on offer and has work to do: the refusal, or None if it is supported.

        This and `claim` are the halves of `Prepare`, for tools that choose the nodes themselves.
        """
        offered = _offered(context)
        if any(map(self._has_compiled, offered)):
            reason = "the model was compiled ahead, and this node was left out"
            return {node.index: None if self._has_compiled(node) else reason for node in offered}
        refusals = self._survey(context).refusals
        return {node.index: refusals.get(node) for node in offered}

    def claim(self, context: Context, nodes: Iterable[int], *, grouping: Grouping = Grouping.FEWEST) -> None:
        """Replace these supported nodes, whatever the options say. Each call makes partitions of its own."""
        plan, claimed = planned_nodes(context), set(nodes)
        strays = claimed.difference(node.index for node in plan)  # passed on, for the context to refuse
        if any(self._has_compiled(node) for node in plan if node.index in claimed):
            grouping = Grouping.SINGLE
        context.ReplaceNodeSubsetsWithDelegateKernels(
            self.registration(), [*with_folded(plan, claimed), *strays], self, grouping=grouping
        )

    def chains(self, context: Context) -> list[tuple[int, ...]]:
        """The nodes that it would fuse or rewrite together, for tools that must keep those together."""
        found = self._survey(context).chains if self._ties_nodes else ()
        return [tuple(node.index for node in chain) for chain in found]

    def rewritten(self, context: Context) -> dict[int, str]:
        """The names of the rewrites that it would use, by node."""
        found = self._survey(context).rewrites if self._active_rewrites else {}
        return dict(sorted((node.index, names) for node, names in found.items()))

    def refusal(self, node: Node) -> str | None:
        """`why_not`, after the reasons that hold for every delegate of this kind."""
        if node.problem:
            return f"it cannot be prepared: {node.problem}"
        if any(tensor.is_dynamic for tensor in node.outputs):
            return "the shape of its output depends on the values of its inputs"
        return asked_reason(self.why_not, node)

    def GroupNodes(self, context: Context, claim: DelegateParams) -> Iterable[Sequence[int]] | None:
        members = _members(context, claim) if self._ties_nodes else []
        if not members or any(map(self._has_compiled, members)):
            return None
        nodes = [node for node in members if not node.is_folded]
        wanted = {context.tensors[index] for index in claim.output_tensors}
        wanted.update(tensor for node in members if node.is_folded for tensor in node.inputs)
        while (found := self._legalised(context, nodes, wanted)).refusals:
            for node, reason in found.refusals.items():
                context.ReportRefusal(node.index, f"its fused chain is not whole: {reason}")
                wanted.update(node.inputs)
            nodes = [node for node in nodes if node not in found.refusals]
        alone = {*nodes, *(node for node in members if node.is_folded)}.difference(*found.chains)
        return [[node.index for node in group] for group in (*found.chains, *([node] for node in alone))]

    @property
    def refuses_partitions(self) -> bool:
        return getattr(self.why_not_partition, "__func__", None) is not SimpleDelegate.why_not_partition

    def PartitionRefusal(self, context: Context, partition: DelegateParams) -> str | None:
        members = _members(context, partition)
        if any(map(self._has_compiled, members)):
            return None
        return self._to_compile(context, partition, members)[1]

    # Running

    def PrepareUnresolved(self, context: Context, node: Node) -> None:
        if not self._has_compiled(node):
            for tensor, shape in zip(node.outputs, self.output_shapes(node), strict=True):
                context.ResizeTensor(tensor, shape)
        elif resized := _resized_inputs(node):
            raise ShapeError(
                f"it was compiled for {list(resized[0].definition.shape)}, and is given {resized[0]}",
                remedy="Run the original model, or compile that for this shape with --input-shape.",
            )
        else:
            self._program_of(node)  # here, a damaged file is not taken for a failure of the delegate

    def registration(self) -> Registration:
        """The kernel that runs a partition of this delegate."""
        return Registration(
            init=lambda context, params: _Kernel(self, context, params),
            prepare=lambda context, node: node.user_data.prepare(context, node),
            invoke=Repeatable(
                lambda context, node: node.user_data.run(), lambda node: node.user_data.calls()
            ),
            free=lambda context, kernel: kernel.compiled.clear(),
        )

    @property
    def _active_rewrites(self) -> Sequence[Rewrite]:
        return require_rewrites(self.rewrites) if self.common_options.legalise else ()

    @property
    def _ties_nodes(self) -> bool:
        """Whether its verdict on a node can depend on that node's neighbours."""
        return bool(self._active_rewrites)

    def _assess(self, context: Context, nodes: Sequence[Node], wanted: Collection[Tensor]) -> Assessment:
        """Of the nodes as they stand. `wanted` tensors are read elsewhere."""
        reasons = ((node, self._verdict(node, context)) for node in nodes)
        return Assessment(nodes, {node: reason for node, reason in reasons if reason})

    def _verdict(self, node: Node, context: Context) -> str | None:
        return override_in(node, context) or self.refusal(node)

    def _legalised(self, context: Context, nodes: Sequence[Node], wanted: Collection[Tensor]) -> Assessment:
        return Legaliser(self._active_rewrites, functools.partial(self._assess, context), context)(
            nodes, wanted
        )

    def _survey(self, context: Context) -> Assessment:
        others = (node for node in planned_nodes(context) if node.partition or node.is_folded)
        wanted = {*context.outputs, *(tensor for node in others for tensor in node.inputs)}
        return self._legalised(context, _offered(context), wanted)

    def _to_compile(
        self, context: Context, params: DelegateParams, members: Sequence[Node]
    ) -> tuple[Partition, str | None]:
        """The partition at its present shapes, with the reason if the delegate refuses it."""
        entering, leaving = (
            [tensor for tensor in map(context.tensors.__getitem__, side) if not tensor.is_known]
            for side in (params.input_tensors, params.output_tensors)
        )
        found = self._legalised(context, [node for node in members if not node.is_folded], set(leaving))
        read = {tensor for node in found.nodes for tensor in node.inputs}
        partition = Partition(
            tuple(found.nodes), tuple(t for t in entering if t in read), tuple(leaving), context
        )
        reason = next(iter(found.refusals.values()), None)
        if reason is None and partition.nodes:
            reason = asked_reason(
                self.why_not_partition, partition, about=f"the partition from {found.nodes[0]}"
            )
        return partition, reason

    def _after_refusing(self, partition: Partition) -> None:
        """It has claimed these nodes, and refuses their present shapes."""

    def _has_compiled(self, node: Node) -> bool:
        return node.is_custom and compiled.compiled_for(node) == self.name

    def _label(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> compiled.Label:
        return compiled.Label(self.name, str(self.compiled_version), compiled.describe_ports(inputs, outputs))

    def _program_of(self, node: Node) -> bytes:
        return compiled.unpack(node.custom_options, self._label(node.inputs, node.outputs))

    def _serialized(self, function: Compiled) -> bytes:
        program = self.serialize(function)
        if not isinstance(program, bytes | bytearray | memoryview):
            raise DelegateError(f"its serialize returned {program!r:.60}", remedy="Return bytes.")
        return bytes(program)


class _Kernel:
    """One partition, compiled once for each set of input shapes."""

    run: Callable[[], None]

    def __init__(self, delegate: SimpleDelegate, context: Context, params: DelegateParams) -> None:
        self._delegate, self._params = delegate, params
        self._members = _members(context, params)
        self.compiled = context.NewShapeCache()

    def prepare(self, context: Context, node: Node) -> None:
        key = tuple([tensor.shape_key() for tensor in node.inputs if tensor.constant_key is None])
        run = self.compiled.get(key)
        if run is None:
            run = self._compile(context, node)
            nbytes = getattr(run, "nbytes", None)
            self.compiled.put(key, run, nbytes if isinstance(nbytes, int) else None)
        self.run, node.may_share = run, self._may_share

    def calls(self) -> Calls | None:
        return self.run.calls() if isinstance(self.run, RepeatableRun) else None

    def _may_share(self, source: Tensor, result: Tensor) -> bool:
        return (source, result) in getattr(self.run, "in_place", ())

    def _compile(self, context: Context, node: Node) -> Callable[[], None]:
        delegate = self._delegate
        if any(map(delegate._has_compiled, self._members)):
            return self._loaded(context)
        # The nodes were claimed at other shapes, perhaps, and the delegate may not take these.
        partition, reason = delegate._to_compile(context, self._params, self._members)
        if reason and any(member.registration is None for member in self._members):
            raise NodeError(
                f"the delegate refuses these shapes ({reason}), and no CPU kernel can stand in",
                remedy="Use shapes that it supports.",
            )
        if reason:
            delegate._after_refusing(partition)
        if reason or not partition.nodes:
            return lambda: context.InvokeReplacedNodes(node)
        return delegate.compile_in_place(partition)

    def _loaded(self, context: Context) -> Callable[[], None]:
        """There is one member, unless the application has overridden the grouping."""
        delegate = self._delegate
        steps = [
            InPlace(
                delegate.deserialize(delegate._program_of(n)), Partition((n,), n.inputs, n.outputs, context)
            )
            for n in self._members
            if not n.is_folded
        ]

        def run() -> None:
            for step in steps:
                for tensor in step.partition.outputs:
                    tensor.allocate()
                step()

        return run


def as_compiled_operator(node: Node) -> tuple[Partition, bytes] | None:
    """A simple delegate's prepared partition, and its custom operator's options. None if the CPU runs it."""
    kernel = node.user_data
    if not (isinstance(kernel, _Kernel) and isinstance(run := getattr(kernel, "run", None), InPlace)):
        return None
    delegate, partition = kernel._delegate, run.partition
    label = delegate._label(partition.inputs, partition.outputs)
    return partition, compiled.pack(label, delegate._serialized(run.function))


def can_serialize(delegate: Delegate) -> bool:
    names = ("serialize", "deserialize")
    return isinstance(delegate, SimpleDelegate) and all(
        getattr(getattr(delegate, name), "__func__", None) is not getattr(SimpleDelegate, name)
        for name in names
    )


def _offered(context: Context) -> list[Node]:
    return [node for node in planned_nodes(context) if node.partition is None and not node.is_folded]


def _members(context: Context, params: DelegateParams) -> list[Node]:
    return [context.GetNodeAndRegistration(index)[0] for index in params.nodes_to_replace]


def _resized_inputs(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.inputs if tensor.shape != tensor.definition.shape]
