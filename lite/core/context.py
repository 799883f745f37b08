"""The runtime's side of `Context`."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from lite.core.delegate_table import DelegateTable
from lite.core.node_graph import NodeGraph
from lite.core.partitioning import Grouping
from lite.core.profiler import Profiler
from lite.core.protocol import Callee, Context, Delegate, DelegateParams, Node, Registration
from lite.core.shape_cache import ShapeCache
from lite.core.tensor import Tensor
from lite.errors import DelegateError, NodeError, ShapeError, StateError, quoted
from lite.schema import TensorType


class SubgraphContext(Context):
    """The calls that list or change the plan go through a table, which is there only during `Prepare`."""

    def __init__(self, graph: NodeGraph, subgraphs: Sequence[Callee]) -> None:
        self._graph = graph
        self._shared = graph.shared
        self._subgraphs = subgraphs
        self._table: DelegateTable | None = None
        self._past_holders: dict[str, None] = {}
        self.asking_to_choose: list[Delegate] = []

    @contextlib.contextmanager
    def lent(self, table: DelegateTable) -> Iterator[None]:
        """For the time of one delegate's `Prepare`."""
        outer, self._table = self._table, table
        try:
            yield
        finally:
            self._table = outer
            self._past_holders[table.delegate.name] = None

    def release_buffer_handles(self, delegate: Delegate | None = None) -> None:
        """Free the handles of `delegate`, or of all delegates."""
        for tensor in self._graph.tensors:
            if tensor.delegate is not None and (delegate is None or delegate is tensor.delegate):
                self.SetBufferHandle(tensor, None, tensor.delegate)

    # For a delegate's Prepare only.

    def GetExecutionPlan(self) -> list[int]:
        return self._table_for("GetExecutionPlan").GetExecutionPlan()

    def GetNodeAndRegistration(self, node_index: int) -> tuple[Node, Registration | None]:
        return self._table_for("GetNodeAndRegistration").GetNodeAndRegistration(node_index)

    def GetNodeDependencies(self) -> dict[int, set[int]]:
        return self._table_for("GetNodeDependencies").GetNodeDependencies()

    def PreviewDelegatePartitioning(
        self, nodes_to_replace: Iterable[int], *, grouping: Grouping = Grouping.FEWEST
    ) -> list[DelegateParams]:
        return self._table_for("PreviewDelegatePartitioning").PreviewDelegatePartitioning(
            nodes_to_replace, grouping
        )

    def ReplaceNodeSubsetsWithDelegateKernels(
        self,
        registration: Registration,
        nodes_to_replace: Iterable[int],
        delegate: Delegate | None = None,
        *,
        grouping: Grouping = Grouping.FEWEST,
    ) -> None:
        self._table_for("ReplaceNodeSubsetsWithDelegateKernels").ReplaceNodeSubsetsWithDelegateKernels(
            registration, nodes_to_replace, delegate, grouping
        )

    def ReportRefusal(self, node_index: int, reason: str) -> None:
        self._table_for("ReportRefusal").ReportRefusal(node_index, reason)

    # For kernels and delegates alike.

    @property
    def tensors(self) -> Sequence[Tensor]:
        return self._graph.tensors

    @property
    def inputs(self) -> Sequence[Tensor]:
        return self._graph.inputs

    @property
    def outputs(self) -> Sequence[Tensor]:
        return self._graph.outputs

    @property
    def subgraph_index(self) -> int:
        return self._graph.index

    @property
    def recommended_num_threads(self) -> int:
        return self._shared.num_threads

    @property
    def cpu_affinity(self) -> frozenset[int] | None:
        return self._shared.cpu_affinity

    @property
    def allow_fp32_relax_to_fp16(self) -> bool:
        return self._shared.allow_fp32_relax_to_fp16

    @property
    def profiler(self) -> Profiler | None:
        profiler = self._shared.profiler
        return profiler if profiler and profiler.inside_delegates else None

    @property
    def deadline(self) -> float:
        deadline = self._shared.deadline
        return math.inf if deadline is None else deadline

    @property
    def cancellations(self) -> ctypes.c_int64:
        return self._shared.cancellations

    @property
    def resources(self) -> dict[Hashable, Any]:
        return self._shared.resources

    def NewShapeCache(self) -> ShapeCache[Any]:
        return ShapeCache(self._shared.budget)

    def ResizeTensor(self, tensor: Tensor, shape: Iterable[int]) -> None:
        new_shape = tuple(map(int, shape))
        if new_shape != tensor.shape:
            if tensor.is_constant:
                raise ShapeError(f"{tensor} is a constant, and cannot become {list(new_shape)}")
            if not (tensor.is_dynamic or self._graph.is_preparing):
                raise StateError(
                    f"{tensor} cannot become {list(new_shape)} outside prepare",
                    remedy="Call tensor.make_dynamic() in prepare if its shape depends on values.",
                )
        tensor.resize(new_shape)

    def AddTensors(self, count: int, type: TensorType = TensorType.FLOAT32) -> list[Tensor]:
        return self._graph.add_tensors(count, TensorType.of(type))

    def ReportError(self, cause: str, remedy: str = "") -> NoReturn:
        raise NodeError(cause, remedy=remedy)

    def ReportMemory(self, owner: Any, nbytes: int | None = None) -> None:
        self._shared.ledger.watch(owner, owner.nbytes if nbytes is None else nbytes)

    def GetExternalContext(self, kind: Hashable) -> Any:
        return self._shared.external_contexts.get(kind)

    def SetExternalContext(self, kind: Hashable, external_context: Any) -> None:
        self._shared.external_contexts[kind] = external_context

    def GetModelMetadata(self, name: str) -> bytes | None:
        return self._shared.metadata.get(name)

    def SetBufferHandle(self, tensor: Tensor, handle: Any, delegate: Delegate) -> None:
        if tensor.delegate is not None and tensor.delegate is not delegate:
            raise DelegateError(
                f"{tensor} already has a buffer of delegate {quoted(tensor.delegate.name)}",
                remedy=f"Give {quoted(delegate.name)} its value through tensor.data instead.",
            )
        old, self._shared.shortcut = tensor.buffer_handle, None
        if handle is None:
            tensor.attach(None, None, None)
        else:
            tensor.attach(delegate, handle, lambda: self._fetch(delegate, handle, tensor))
        if old is not None and old is not handle and not (isinstance(old, int) and old == handle):
            with _blaming(delegate, "free the buffer of", tensor, "FreeBufferHandle"):
                delegate.FreeBufferHandle(self, old)

    def InvokeReplacedNodes(self, node: Node) -> None:
        self._graph.invoke_replaced(self, node)

    def RequestNewChoice(self, delegate: Delegate) -> None:
        if delegate not in self.asking_to_choose:
            self.asking_to_choose.append(delegate)

    def CheckCancelled(self) -> None:
        self._shared.check_deadline()

    @property
    def subgraph_count(self) -> int:
        return len(self._subgraphs)

    def GetSubgraph(self, index: int) -> Callee:
        subgraphs = self._subgraphs
        if not 0 <= index < len(subgraphs):
            raise NodeError(
                f"it calls subgraph {index}, but the model has {len(subgraphs)}",
                remedy="Convert the model again.",
            )
        return subgraphs[index]

    def _table_for(self, function: str) -> DelegateTable:
        if self._table is None:
            holders = " and of ".join(map(quoted, self._past_holders))
            late = f", and that of {holders} has returned" if holders else ""
            raise StateError(
                f"{function} works only while a delegate's Prepare runs{late}",
                remedy="Call it from Prepare, or from a delegate kernel's init, and keep the result.",
            )
        return self._table

    def _fetch(self, delegate: Delegate, handle: Any, tensor: Tensor) -> None:
        tensor.allocate()
        with _blaming(delegate, "fetch", tensor, "CopyFromBufferHandle"):
            delegate.CopyFromBufferHandle(self, handle, tensor)


@contextlib.contextmanager
def _blaming(delegate: Delegate, verb: str, tensor: Tensor, method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DelegateError(
            f"delegate {quoted(delegate.name)} could not {verb} {tensor}: {type(error).__name__}: {error}",
            remedy=f"Check its {method}.",
        ) from error
