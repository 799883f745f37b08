"""The context's functions that work only while a delegate's `Prepare` runs."""

from __future__ import annotations

import dataclasses
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lite.core.cutting import accepted_pieces
from lite.core.delegate_kernel import DelegateKernel
from lite.core.node_graph import NodeGraph
from lite.core.partitioning import Grouping, contract, partition
from lite.core.protocol import Claim, Context, Delegate, DelegateParams, Node, Registration, Selection
from lite.core.repeating import Repeatable
from lite.errors import DelegateError


class DelegateTable:
    """Every claim of the delegate passes through `selections`, in order."""

    def __init__(
        self, graph: NodeGraph, context: Context, delegate: Delegate, selections: Sequence[Selection]
    ) -> None:
        self._graph = graph
        self._context = context
        self._selections = selections
        self.delegate = delegate
        self.refusals: dict[int, str] = {}

    def GetExecutionPlan(self) -> list[int]:
        return list(self._graph.execution_plan)

    def GetNodeAndRegistration(self, node_index: int) -> tuple[Node, Registration | None]:
        nodes = self._graph.nodes
        if not 0 <= node_index < len(nodes):
            raise DelegateError(f"there is no node {node_index}", remedy="Use those of GetExecutionPlan.")
        return nodes[node_index], nodes[node_index].registration

    def GetNodeDependencies(self) -> dict[int, set[int]]:
        return self._graph.predecessors()

    def ReportRefusal(self, node_index: int, reason: str) -> None:
        self.refusals[node_index] = reason

    def PreviewDelegatePartitioning(self, claimed: Iterable[int], grouping: Grouping) -> list[DelegateParams]:
        steps = self._split(claimed, grouping, self.delegate)
        return [step for step in steps if isinstance(step, DelegateParams)]

    def ReplaceNodeSubsetsWithDelegateKernels(
        self, kernel: Registration, claimed: Iterable[int], delegate: Delegate | None, grouping: Grouping
    ) -> None:
        if not isinstance(kernel, Registration):
            raise DelegateError(f"{kernel!r} is not a Registration", remedy="Pass the registration first.")
        claims = [Claim(self._checked(claimed), grouping)]
        selections = list(self._selections)
        if delegate is not None and delegate is not self.delegate and delegate.imposed_selection is not None:
            selections.insert(0, delegate.imposed_selection)  # one delegate is running another's Prepare
        for selection in selections:
            claims = [granted for claim in claims for granted in self._narrowed(claim, selection)]
        for claim in claims:
            steps = list(self._split(*claim, delegate or self.delegate))
            self._graph.replan(
                [self._add_node(kernel, s) if isinstance(s, DelegateParams) else s for s in steps]
            )

    def _narrowed(self, claim: Claim, selection: Selection) -> list[Claim]:
        granted = [Claim(list(nodes), grouping) for nodes, grouping in selection.narrow(self._context, claim)]
        if unasked := {index for each in granted for index in each.nodes}.difference(claim.nodes):
            raise DelegateError(
                f"its selection grants node {min(unasked)}, which it does not claim",
                remedy="Let narrow return only nodes of the claim.",
            )
        return granted

    def _checked(self, claimed: Iterable[int]) -> list[int]:
        nodes, planned = self._graph.nodes, set(self._graph.execution_plan)
        chosen: dict[int, None] = {}
        for index in map(operator.index, claimed):
            if index not in planned:
                raise DelegateError(
                    f"it claims node {index}, which is not in the execution plan",
                    remedy="Claim only nodes that the latest GetExecutionPlan lists.",
                )
            if index in chosen:
                raise DelegateError(f"it claims {nodes[index]} twice", remedy="List each node once.")
            if nodes[index].partition is not None:
                raise DelegateError(f"it claims {nodes[index]}", remedy='Leave nodes named "DELEGATE" alone.')
            chosen[index] = None
        return list(chosen)

    def _split(
        self, claimed: Iterable[int], grouping: Grouping, delegate: Delegate
    ) -> Iterator[DelegateParams | int]:
        """The plan as it would be: partitions, and the nodes that are left."""
        graph, chosen = self._graph, set(self._checked(claimed))
        borders, before = _Borders(graph, delegate), graph.predecessors()
        groups = delegate.GroupNodes(
            self._context, borders.of(filter(chosen.__contains__, graph.execution_plan))
        )
        chains = [] if groups is None else [list(group) for group in groups]
        if groups is not None:
            grouped = [index for chain in chains for index in chain]
            if len(grouped) > len(chosen.intersection(grouped)):
                raise DelegateError(
                    "its GroupNodes lists a node twice, or one that it does not claim",
                    remedy="Return each node of the claim in one group at most.",
                )
            chosen, chains = set(grouped), [chain for chain in chains if len(chain) > 1]
        grouping = graph.shared.grouping or grouping
        for is_claimed, nodes in partition(graph.execution_plan, before, chosen, grouping, chains):
            if not is_claimed:
                broken = chosen.intersection(nodes)
                self.refusals.update(dict.fromkeys(broken, "another node must run within its fused chain"))
                yield from nodes
            elif delegate.refuses_partitions and (reason := self._refusal(borders.of(nodes))):
                yield from self._cut(nodes, before, chains, borders, reason)
            else:
                yield borders.of(nodes)

    def _cut(
        self,
        nodes: Sequence[int],
        before: Mapping[int, set[int]],
        chains: Sequence[Sequence[int]],
        borders: _Borders,
        reason: str,
    ) -> Iterator[DelegateParams | int]:
        units: list[list[int]] = [[]]
        for unit in contract(nodes, before, chains)[0].values():
            units[-1] += unit
            if not self._graph.nodes[unit[-1]].is_folded:  # that is no work, so it goes with what follows
                units.append([])
        *units, trailing = units
        for is_claimed, piece in accepted_pieces(units, lambda piece: not self._refusal(borders.of(piece))):
            if is_claimed:
                yield dataclasses.replace(borders.of(piece), cut_because=reason)
            else:
                alone = self._refusal(borders.of(piece))
                self.refusals.update(dict.fromkeys(piece, f"it fits in no partition: {alone}"))
                yield from piece
        yield from trailing

    def _refusal(self, params: DelegateParams) -> str | None:
        reason = params.delegate.PartitionRefusal(self._context, params)
        if not isinstance(reason, str | None):
            raise DelegateError(
                f"its check of a partition returned {reason!r:.60}",
                remedy="Return None to take the partition, or a sentence that says why not.",
            )
        return reason

    def _add_node(self, registration: Registration, params: DelegateParams) -> int:
        graph = self._graph
        members = [graph.nodes[index] for index in params.nodes_to_replace]
        kernel = DelegateKernel(graph, params.delegate, registration, members)
        user_data = registration.init(self._context, params) if registration.init else None
        inputs = tuple(graph.tensors[index] for index in params.input_tensors)
        node = Node(
            index=len(graph.nodes),
            name="DELEGATE",
            inputs=inputs,
            operands=inputs,
            outputs=tuple(graph.tensors[index] for index in params.output_tensors),
            registration=Registration(
                name="DELEGATE",
                prepare=kernel.prepare,
                invoke=Repeatable(kernel.invoke, kernel.calls),
                free=kernel.free,
            ),
            user_data=user_data,
            partition=params,
        )
        graph.add_delegate_node(node, kernel.invoke_members)
        return node.index


class _Borders:
    """Describes any nodes of the plan as a partition, in a time that follows their number."""

    def __init__(self, graph: NodeGraph, delegate: Delegate) -> None:
        self._nodes, self._delegate = graph.nodes, delegate
        self._kept = {tensor.index for tensor in graph.kept_tensors()}
        self._reads = Counter(tensor.index for node in graph.planned_nodes() for tensor in node.inputs)

    def of(self, indices: Iterable[int]) -> DelegateParams:
        indices = tuple(indices)
        borrowed: set[int] = set()
        inner_reads: dict[int, int] = {}
        for node in map(self._nodes.__getitem__, indices):
            for tensor in node.inputs:
                if tensor.index in inner_reads:
                    inner_reads[tensor.index] += 1
                else:
                    borrowed.add(tensor.index)
            for tensor in node.outputs:
                inner_reads.setdefault(tensor.index, 0)
        leaving = (i for i, count in inner_reads.items() if i in self._kept or count < self._reads[i])
        return DelegateParams(self._delegate, indices, tuple(sorted(borrowed)), tuple(sorted(leaving)))
