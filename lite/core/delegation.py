"""Applying delegates to one subgraph in a given order, and taking them off again."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from lite.core.context import SubgraphContext
from lite.core.delegate_table import DelegateTable
from lite.core.diagnostics import HOW_TO_RESOLVE
from lite.core.node_graph import Checkpoint, NodeGraph
from lite.core.protocol import Delegate, DelegateFlags, Node, Selection
from lite.errors import DelegateError, quoted
from lite.schema.compiled import compiled_for

_log = logging.getLogger("lite.delegation")


@dataclass(frozen=True, eq=False)
class Offer:
    """One turn of a delegate to choose nodes."""

    delegate: Delegate
    selection: Selection | None = None
    is_needed_by: Callable[[Node], bool] | None = None
    """For a delegate that the model requires: the nodes that nothing else is likely to run."""

    @property
    def is_static(self) -> bool:
        return not _allows_dynamic(self.delegate)

    @property
    def is_free(self) -> bool:
        """Whether the choice of nodes is the delegate's own."""
        return self.selection is None and self.delegate.imposed_selection is None


@dataclass(frozen=True)
class Order:
    """Who chooses, from first to last. The default waits for the allocation, and its failure is a warning."""

    required: Offer | None = None
    added: tuple[Offer, ...] = ()
    default: Offer | None = None

    @property
    def before_default(self) -> tuple[Offer, ...]:
        return (self.required, *self.added) if self.required else self.added

    def adding(self, offer: Offer) -> Order:
        return dataclasses.replace(self, added=(*self.added, offer))

    def without(self, offer: Offer | None) -> Order:
        return Order(
            None if self.required is offer else self.required,
            tuple(other for other in self.added if other is not offer),
            None if self.default is offer else self.default,
        )


@dataclass
class Application:
    """An offer that was taken up, with what it takes to undo that."""

    offer: Offer
    before: Checkpoint
    refusals: dict[int, str]
    is_whole: bool = False
    """False while it is being made or undone."""

    @property
    def delegate(self) -> Delegate:
        return self.offer.delegate


class Delegation:
    """Keeps a graph's `applications` in step with an `order`.

    They follow it as far as they go, and `complete` applies the rest. So a resize or Ctrl-C may leave
    them shorter, but never loses or repeats a delegate. `before_change` is called before the graph's
    plan or shapes are touched.
    """

    def __init__(self, graph: NodeGraph, context: SubgraphContext, before_change: Callable[[], None]) -> None:
        self._graph = graph
        self._context = context
        self._before_change = before_change
        self.order = Order()
        self.applications: list[Application] = []
        self._chose_from_bad_shapes = False

    @property
    def is_static(self) -> bool:
        return any(applied.offer.is_static for applied in self.applications)

    @property
    def has_undone(self) -> bool:
        """Whether delegates are waiting to choose again."""
        return self._in_step(self.order) < len(self.order.before_default)

    def adopt(self, order: Order) -> None:
        """Let all of `order` but the default choose now. If one fails, the order stays as it was."""
        self._undo_after(self._in_step(order))
        for offer in order.before_default[len(self.applications) :]:
            self._apply(offer)
        self.follow(order)

    def follow(self, order: Order) -> None:
        """Take off what does not fit `order`. Those that are missing choose at the next allocation."""
        if order != self.order:
            self._before_change()
        self._undo_after(self._in_step(order))
        self.order = order

    def complete(self) -> None:
        """Before allocating: redo undone delegates, then offer what is left to the default."""
        self._undo_after(self._in_step(self.order))
        for offer in self.order.before_default[len(self.applications) :]:
            self._apply_or_drop(offer)
        default = self.order.default
        if default is None or len(self.applications) > len(self.order.before_default):
            return
        try:
            if not all(node.partition for node in self._graph.planned_nodes()):
                self._apply_or_drop(default)
        except DelegateError as error:
            warnings.warn(f"{error}\n  The NumPy kernels run instead.", RuntimeWarning, stacklevel=2)

    def before_resize(self) -> None:
        """Take off delegates whose choices held for the old shapes only."""
        has_cuts = any(applied.delegate.refuses_partitions for applied in self.applications)
        if self.is_static or has_cuts or self._chose_from_bad_shapes:
            self.start_over()

    def grant_new_choices(self) -> bool:
        """Take off the delegates that asked to choose again, and tell whether there were any."""
        asking = self._context.asking_to_choose
        for count, applied in enumerate(self.applications if asking else ()):
            if applied.delegate in asking and all(later.offer.is_free for later in self.applications[count:]):
                self._undo_after(count)
                return True
        return False

    def start_over(self) -> None:
        """Take off every delegate, until `complete` lets them choose again."""
        self._undo_after(0)
        self._chose_from_bad_shapes = False

    def how_to_resolve(self, node: Node) -> str:
        """The remedy for an operator that nothing has taken. A delegate that it needs knows best."""
        if (owner := compiled_for(node)) is not None:
            return self._how_to_run_compiled(node, owner)
        for applied in self.applications:
            is_needed_by = applied.offer.is_needed_by
            if is_needed_by and is_needed_by(node) and (reason := applied.refusals.get(node.index)):
                return f"Delegate {quoted(applied.delegate.name)} leaves such a node because {reason}."
        return HOW_TO_RESOLVE

    def _how_to_run_compiled(self, node: Node, owner: str) -> str:
        start = f"The model was compiled ahead for delegate {quoted(owner)}"
        for applied in self.applications:
            if applied.delegate.name == owner:
                reason = applied.refusals.get(node.index, "it gives no reason")
                return f"{start}, which leaves this node: {reason}."
        given = ", ".join(quoted(offer.delegate.name) for offer in self.order.added)
        return f"{start}, {f'not for {given}' if given else 'and runs only with it'}: apply that delegate."

    def _in_step(self, order: Order) -> int:
        """How many of the applications are those that `order` begins with."""
        count = 0
        for applied, offer in zip(self.applications, (*order.before_default, order.default), strict=False):
            if applied.offer is not offer or not applied.is_whole:
                break
            count += 1
        return count

    def _apply_or_drop(self, offer: Offer) -> None:
        try:
            self._apply(offer)
        except DelegateError:
            self.order = self.order.without(offer)  # so that the next allocation works
            raise

    def _apply(self, offer: Offer) -> None:
        graph, context, delegate = self._graph, self._context, offer.delegate
        self._before_change()
        if not graph.prepare_all(context):
            self._chose_from_bad_shapes = True
        if offer.is_static:
            self._require_static(delegate)
        selections = [each for each in (delegate.imposed_selection, offer.selection) if each is not None]
        table = DelegateTable(graph, context, delegate, selections)
        application = Application(offer, graph.checkpoint(), table.refusals)
        self.applications.append(application)
        try:
            with context.lent(table):
                (selections[-1] if selections else Selection()).offer(context, delegate)
                for selection in selections:
                    selection.verify(context, table.refusals)
        except BaseException as error:
            self._undo_last()
            if not isinstance(error, Exception):
                raise
            ours = error if isinstance(error, DelegateError) else None
            cause = ours.cause if ours else f"{type(error).__name__}: {error}"
            raise DelegateError(
                f"delegate {quoted(delegate.name)} failed in Prepare: {cause}",
                remedy=f"{ours.remedy if ours else ''} The graph is as it was before.".strip(),
                where=graph.where(),
            ) from error
        application.is_whole = True
        self._report(application)

    def _report(self, application: Application) -> None:
        if not _log.isEnabledFor(logging.INFO):
            return
        graph, before, name = self._graph, application.before, quoted(application.delegate.name)
        partitions = len(graph.nodes) - before.node_count
        taken = len(before.plan) - len(graph.execution_plan) + partitions
        share = f"{taken} of {len(before.plan)} nodes in {partitions} partition(s)"
        _log.info("%s: delegate %s takes %s", graph.where(), name, share)
        pieces = (node.partition for node in graph.nodes[before.node_count :] if node.partition)
        for reason in dict.fromkeys(piece.cut_because for piece in pieces if piece.cut_because):
            _log.info("%s: delegate %s had a partition cut: %s", graph.where(), name, reason)
        for index, reason in application.refusals.items():
            _log.debug("%s: delegate %s leaves it: %s", graph.where(graph.nodes[index]), name, reason)

    def _require_static(self, delegate: Delegate) -> None:
        # The shapes from an unresolved operator are up to the delegate that has taken it.
        partitions = (node.partition for node in self._graph.nodes)
        open_ended = {i for p in partitions if p and _allows_dynamic(p.delegate) for i in p.nodes_to_replace}
        for node in self._graph.nodes:
            for tensor in node.outputs:
                if tensor.is_dynamic or (node.registration is None and node.index in open_ended):
                    raise DelegateError(
                        f"this node makes {tensor} dynamic, and delegate {quoted(delegate.name)} "
                        "takes static graphs only",
                        remedy="Give the delegate the ALLOW_DYNAMIC_TENSORS flag, as SimpleDelegate has.",
                        where=self._graph.where(node),
                    )

    def _undo_after(self, count: int) -> None:
        while len(self.applications) > count:
            self._undo_last()

    def _undo_last(self) -> None:
        self._before_change()
        application = self.applications[-1]
        application.is_whole = False
        for tensor in self._graph.tensors:
            if tensor.is_variable and tensor.delegate is application.delegate:
                with contextlib.suppress(DelegateError):  # a broken delegate must still come off
                    tensor.fetch()
        self._context.release_buffer_handles(application.delegate)
        self._graph.restore(self._context, application.before)
        self.applications.pop()


def _allows_dynamic(delegate: Delegate) -> bool:
    return bool(delegate.flags & DelegateFlags.ALLOW_DYNAMIC_TENSORS)
