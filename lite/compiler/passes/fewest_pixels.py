"""Running a float 1x1 layer where its image has the fewest pixels: before enlarging, or after averaging.

Such a layer mixes channels, and those ops mix pixels with shares that add up to 1, so either may go first.
A layer that reads several images side by side is the sum of one layer for each.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from lite.compiler.expressions import Apply, Opcode, clamped
from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op, merged_nodes
from lite.compiler.ops.elementwise import Elementwise
from lite.compiler.ops.layers import UNBOUNDED, Axis, Convolution, Epilogue, Pool, Resize
from lite.compiler.ops.movement import Copy
from lite.compiler.passes.dead_code import remove_dead_code
from lite.compiler.passes.links import Links
from lite.compiler.values import Value, View

_PASS_IN_TERMS = 12
"""What enlarging, averaging or adding an image costs for each element, in terms of a layer's sum."""


class _Part(NamedTuple):
    """Some of the channels that a layer reads."""

    first: int
    image: Value
    """[pixel, channel]"""
    enlarger: Resize | Copy | None


def use_fewest_pixels(graph: Graph) -> None:
    links, replaced = Links(graph), dict[Op, list[Op]]()
    for op in graph.ops:
        # Types first: what is asked about sides is asked again at each resize.
        ops: list[Op] = []
        maker = links.producer(op.source.buffer) if isinstance(op, Pool | Convolution) else None
        if isinstance(op, Pool) and op.is_average and isinstance(maker, Convolution):
            layer = links.private_producer(op.source, op)
            if isinstance(layer, Convolution) and _mixes_channels(layer) and layer not in replaced:
                ops = _after_averaging(layer, op)
        elif isinstance(op, Convolution) and isinstance(maker, Resize | Copy) and _mixes_channels(op):
            parts = _parts(op, links)
            ops = _before_enlarging(op, parts) if _pays(parts) else []
        if ops and not any(map(graph.backend.why_not, ops)):
            replaced[op] = ops
    if replaced:
        graph.ops = [new for op in graph.ops for new in replaced.get(op, [op])]
        remove_dead_code(graph)


def _mixes_channels(layer: Convolution) -> bool:
    is_float = layer.source.kind == "f32" and layer.weights.scales is None
    keeps_pixels = layer.vertical == layer.horizontal == Axis() and layer.padding == ((0, 0), (0, 0))
    return is_float and layer.groups == 1 and keeps_pixels


def _after_averaging(layer: Convolution, pool: Pool) -> list[Op]:
    if layer.epilogue.bounds != UNBOUNDED or layer.output.shape != pool.source.shape:
        return []
    if 2 * pool.output.size > pool.source.size or layer.output.shape[3] < _PASS_IN_TERMS:
        return []
    averages = Value.new((*pool.output.shape[:3], layer.source.shape[3]))
    epilogue, nodes = layer.epilogue._replace(bounds=pool.epilogue.bounds), merged_nodes(layer, pool)
    return [
        dataclasses.replace(pool, source=layer.source, epilogue=Epilogue(), output=averages),
        dataclasses.replace(layer, source=averages, epilogue=epilogue, output=pool.output, nodes=nodes),
    ]


def _parts(layer: Convolution, links: Links) -> list[_Part]:
    source, depth = layer.source, layer.source.shape[3]
    pixels, joining = source.size // depth, links.producer(source.buffer)
    images = [(0, source.reshaped(pixels, depth))]
    if isinstance(joining, Copy) and joining.output.shape == (pixels, depth):
        side_by_side = [
            (corner[1], view.value.reshaped(*shape))
            for corner, shape, view in joining.pieces
            if isinstance(view, View) and shape[0] == pixels and view == View.of(view.value)
        ]
        images = side_by_side if len(side_by_side) == len(joining.pieces) else images
    return [_Part(first, image, _enlarger(image, links)) for first, image in images]


def _enlarger(image: Value, links: Links) -> Resize | Copy | None:
    """What makes the image from fewer pixels, and treats all channels alike."""
    op, depth = links.producer(image.buffer), image.shape[1]
    if not isinstance(op, Resize | Copy) or len(op.inputs) != 1 or op.output.size != image.size:
        return None
    (small,) = op.inputs
    if small.kind != "f32" or small.shape[-1:] != (depth,) or op.output.shape[-1] != depth:
        return None
    if isinstance(op, Copy) and [piece.content for piece in op.pieces] != [_repeated(small, op)]:
        return None
    return op if small.size < image.size else None


def _pays(parts: list[_Part]) -> bool:
    saved = [image.size - enlarger.inputs[0].size for _, image, enlarger in parts if enlarger]
    passes, pixels = max(len(saved), len(parts) - 1), parts[0].image.shape[0]
    return bool(saved) and sum(saved) >= _PASS_IN_TERMS * passes * pixels


def _repeated(small: Value, copy: Copy) -> View:
    return View.of(small).broadcast((*copy.output.shape[:-1], small.shape[-1]))


def _before_enlarging(layer: Convolution, parts: list[_Part]) -> list[Op]:
    """The parts that stay as large as they are come last, so that their layers can add the sum so far."""
    ops: list[Op] = []
    total, (bias, bounds, *_) = None, layer.epilogue
    for first, image, enlarger in sorted(parts, key=lambda part: part.enlarger is None):
        source = enlarger.inputs[0] if enlarger else image.reshaped(*layer.source.shape[:3], image.shape[1])
        ops.append(_share_of(layer, first, source, Epilogue(None if total else bias)))
        if enlarger:
            small = ops[-1].output.reshaped(*source.shape[:-1], layer.output.shape[3])
            ops.append(_enlarged(small, enlarger))
        term = ops[-1].output.reshaped(*layer.output.shape)
        if total:
            ops.append(Elementwise(expression=Apply(Opcode.ADD, term, total), output=Value.new(term.shape)))
        total = ops[-1].output.reshaped(*term.shape)
    if total and bounds != UNBOUNDED:
        ops.append(Elementwise(expression=clamped(total, *bounds), output=Value.new(total.shape)))
    ops[-1].output = layer.output.reshaped(*ops[-1].output.shape)
    for op in ops:
        op.nodes = op.nodes or layer.nodes
    return ops


def _share_of(layer: Convolution, first: int, source: Value, epilogue: Epilogue) -> Convolution:
    """The layer for the source's channels, which are its own from `first` on."""
    channels, depth = layer.output.shape[3], int(source.shape[-1])
    image = source if len(source.shape) == 4 else source.reshaped(source.size // depth, 1, 1, depth)
    span = slice(int(first), int(first) + depth)
    weights = layer.weights.derived(
        ("channels", span.start, depth), (layer.weights.shape[0], 1, 1, depth), lambda whole: whole[..., span]
    )
    output = Value.new((*image.shape[:3], channels))
    return Convolution(source=image, weights=weights, epilogue=epilogue, output=output)


def _enlarged(small: Value, like: Resize | Copy) -> Op:
    output = Value.new((*like.output.shape[:-1], small.shape[-1]))
    if isinstance(like, Resize):
        return dataclasses.replace(like, source=small, output=output, notes={})
    return dataclasses.replace(Copy.of(_repeated(small, like), output), nodes=like.nodes)
