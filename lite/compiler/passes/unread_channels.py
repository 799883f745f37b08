"""Not computing the channels for which the next layer has only zero weights.

Pruning leaves such channels, and so does training with weight decay: nearly half of some small MobileNets.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.layers import ChannelWindow, Convolution, Depthwise, Layer
from lite.compiler.passes.links import Links
from lite.compiler.values import Value, rounded_up
from lite.compiler.weights import Weights
from lite.schema import Array

_MULTIPLE = 16
"""Of the channels that stay, so that they fill vectors."""


def skip_unread_channels(graph: Graph) -> None:
    """From the end, since a layer that loses filters may then leave more of its own source unread."""
    links, changed = Links(graph), dict[Op, Layer]()
    for op in reversed(graph.ops):
        if not (isinstance(op, Convolution) and op.groups == 1 and not op.on_the_fly):
            continue
        reader, follows_layer = changed.get(op, op), isinstance(links.producer(op.source.buffer), Layer)
        assert isinstance(reader, Convolution)
        kept = _channels_to_keep(reader.weights, graph) if follows_layer else None
        # The makers come last, since each resize checks their sides again.
        if kept is None or not (makers := _makers(op, links)):
            continue
        layers, source = dict[Op, Layer](), None
        for maker in makers:
            layers[maker] = _making_only(maker, kept, source)
            source = layers[maker].output
        weights = _picked(reader.weights, kept, axis=3)
        layers[op] = dataclasses.replace(reader, source=_as(reader.source, source), weights=weights, notes={})
        if not any(map(graph.backend.why_not, layers.values())):
            changed |= layers
    graph.ops = [changed.get(op, op) for op in graph.ops]


def _makers(reader: Layer, links: Links) -> list[Layer]:
    """A convolution, then windows over each channel, that nothing but the reader needs. Or none."""
    layer = links.private_producer(reader.source, reader)
    if not isinstance(layer, Layer) or layer.epilogue.residual or layer.output.shape != reader.source.shape:
        return []
    if isinstance(layer, Convolution):
        return [layer] if layer.groups == 1 else []
    is_by_channel = isinstance(layer, ChannelWindow) and layer.source.shape[3] == layer.output.shape[3]
    earlier = _makers(layer, links) if is_by_channel else []
    return [*earlier, layer] if earlier else []


def _channels_to_keep(weights: Weights, graph: Graph) -> Array | None:
    key = ("channels to keep", weights.key)
    if weights.key is None or key not in graph.choices:
        graph.choices[key] = _find_channels(weights) if weights.shape[3] > _MULTIPLE else None
    kept: Array | None = graph.choices[key]
    return kept


def _find_channels(weights: Weights) -> Array | None:
    depth = weights.shape[3]
    rows = weights.load().reshape(-1, depth)
    for some in (rows[:4], rows):  # the first few tell of nearly all layers
        is_read = some.any(0)
        count = rounded_up(max(int(is_read.sum()), 1), _MULTIPLE)
        if count >= depth:
            return None
    return np.sort(np.argsort(~is_read, kind="stable")[:count])


def _picked(weights: Weights, kept: Array, axis: int) -> Weights:
    shape = (*weights.shape[:axis], len(kept), *weights.shape[axis + 1 :])
    return weights.derived(("picked", axis, kept.tobytes()), shape, lambda whole: whole.take(kept, axis))


def _making_only(layer: Layer, kept: Array, source: Value | None) -> Layer:
    def picked(by_channel: Array | None) -> Array | None:
        return by_channel if by_channel is None or by_channel.size == 1 else by_channel[kept]

    fewer = dataclasses.replace(
        layer,
        source=_as(layer.source, source),
        epilogue=layer.epilogue._replace(
            bias=picked(layer.epilogue.bias), slopes=picked(layer.epilogue.slopes)
        ),
        output=layer.output.similar(*layer.output.shape[:3], len(kept)),
        notes={},
    )
    if isinstance(fewer, Convolution | Depthwise):
        weights = _picked(fewer.weights, kept, axis=0 if isinstance(fewer, Convolution) else 2)
        fewer.weights = dataclasses.replace(weights, scales=picked(weights.scales))
    return fewer


def _as(old: Value, new: Value | None) -> Value:
    """The new image, if there is one, with the quantization that its reader knows."""
    return old if new is None else old._replace(buffer=new.buffer, shape=new.shape)
