"""From a model and a resolver to subgraphs that can be allocated and run."""

from __future__ import annotations

import functools

import numpy as np

from lite.collector import collector_paused
from lite.core import Node, OpResolver, Subgraph, Tensor
from lite.core.shared_state import SharedState
from lite.errors import ModelError, UnsupportedOperatorError, known_as
from lite.kernels import is_shipped
from lite.schema import Model, OperatorDef
from lite.schema.validation import scratch_tensors


@collector_paused()
def build_subgraphs(
    model: Model, resolver: OpResolver, shared: SharedState, subgraphs: list[Subgraph]
) -> None:
    """Fill `subgraphs`, so that the caller can free those that were begun if a kernel's `init` fails."""
    _require_builtins(model, resolver)
    subgraphs.extend(
        Subgraph(shared, i, definition, subgraphs) for i, definition in enumerate(model.subgraphs)
    )
    for signature in model.signatures:
        subgraph = subgraphs[signature.subgraph]
        named = (*signature.inputs.values(), *signature.outputs.values())
        subgraph.interface.update(subgraph.tensors[index] for index in named)
    for subgraph in subgraphs:
        operators = enumerate(subgraph.definition.operators)
        subgraph.set_nodes([_node(i, op, subgraph.tensors, resolver) for i, op in operators])
        _make_empty_constants(subgraph)
        _require_values(subgraph)


def _node(index: int, definition: OperatorDef, tensors: list[Tensor], resolver: OpResolver) -> Node:
    kernel = resolver.find(definition.name, definition.version, is_custom=definition.is_custom)
    return Node.of(index, definition, tensors, kernel)


def _make_empty_constants(subgraph: Subgraph) -> None:
    """A file cannot tell an empty constant, such as a scalar's shape, by its bytes: it has none."""
    empty = {t for t in subgraph.tensors if 0 in t.shape and not (t.is_known or t.is_variable)}
    for node in subgraph.nodes if empty else ():
        # A custom operator may use an input as room for its work.
        empty.difference_update(node.outputs, node.inputs if node.is_custom else ())
    for tensor in empty - subgraph.interface:
        key = (tensor.type, tensor.shape, tensor.quantization)
        tensor.make_known(functools.partial(np.empty, tensor.shape, tensor.dtype), key)


def _require_values(subgraph: Subgraph) -> None:
    """The custom operators that lite ships have no scratch input: they would compute on zeros."""
    scratch = scratch_tensors(subgraph.definition)
    for node in subgraph.nodes if scratch else ():
        for tensor in node.inputs if node.is_custom and is_shipped(node.registration) else ():
            if tensor.index in scratch:
                raise ModelError(
                    f"it reads {tensor}, which no earlier node writes",
                    remedy="The model is damaged: download or convert it again.",
                    where=subgraph.where(node),
                )


def _require_builtins(model: Model, resolver: OpResolver) -> None:
    """Custom operators may stay unresolved until allocation, since a delegate may claim them."""
    used = {(op.name, op.version) for graph in model.subgraphs for op in graph.operators if not op.is_custom}
    missing = []
    for name, version in sorted(used):
        if resolver.find(name, version) is None:
            known = " and ".join(f"{versions[0]} to {versions[-1]}" for versions in resolver.versions(name))
            missing.append(f"{name} version {version}" + (f" (there are {known})" if known else ""))
    if missing:
        raise known_as(
            "Didn't find op for builtin opcode",
            UnsupportedOperatorError(
                f"the model needs operators that nothing implements: {', '.join(missing)}",
                remedy="Upgrade lite, convert the model with an older converter, "
                "or add them to an OpResolver.",
                where=model.name,
            ),
        )
