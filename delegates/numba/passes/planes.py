"""Passing an image from a product to a depthwise layer in planar rows: [vector of channels, pixel, lane].

In NHWC, the pixels of one window lie a whole pixel apart, which for many channels crowds them into a few
sets of the cache. In a planar row they are neighbours, so the layer can slide along them. Where other
ops read the image too, it slides along NHWC rows, if the channels are few or the window is large.
"""

from __future__ import annotations

import numpy as np

from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.elementwise import Elementwise
from lite.compiler.ops.layers import Depthwise
from lite.compiler.ops.movement import Copy
from lite.compiler.values import Buffer, Value, View
from lite.delegates.numba.calls.images import SLIDING_VARIANTS
from lite.delegates.numba.ops import Product, SlidingDepthwise, sliding_variant
from lite.delegates.numba.target import Target

_MOST_INTERLEAVED_CHANNELS = 96
"""Of an image that stays in NHWC, under a window of 3x3. Larger ones do more with each line."""
_WIDEST_DILATION = 4
"""Each band takes its square in calls."""
_LARGEST_BIAS = 2**23
"""Up to this, sums of integers are exact in float32 in any order, so the layout changes no result."""


def use_planes(graph: Graph, target: Target) -> None:
    layers = [
        (at, op) for at, op in enumerate(graph.ops) if isinstance(op, Depthwise) and _slides(op, target)
    ]
    if not layers:
        return
    producers, readers = graph.producers(), dict[Buffer, Op | None]()
    for op in graph.ops:
        for value in op.inputs:
            readers[value.buffer] = None if value.buffer in readers else op

    def only_reader(value: Value) -> Op | None:
        return readers.get(value.buffer) if value.buffer.outside is None else None

    absorbed: set[Op] = set()
    for position, layer in layers:
        source, output = layer.source, layer.output
        reader: Op = layer
        image, product = source, producers.get(source.buffer)
        if isinstance(product, Elementwise) and only_reader(source) is layer and (x := _operand_of(product)):
            reader, image, product = product, x, producers.get(x.buffer)
        if not (isinstance(product, Product) and product.output == image and only_reader(image) is reader):
            continue
        if product.groups > 1 or product.epilogue.residual is not None or image.shape != source.shape:
            continue
        if source.shape[3] % target.lanes:
            continue
        if source.kind != "f32":
            source = Value.new(source.shape, "f32", source.scale)
            image = source._replace(zero_point=layer.source.zero_point)
            widening = only_reader(output)
            if isinstance(widening, Copy) and _only_widens(widening, output):
                output = output._replace(buffer=widening.output.buffer, kind="i16")
                absorbed.add(widening)
        # Staging has made the product for this graph alone.
        product.output, product.phases = image, layer.horizontal.dilation
        graph.ops[position] = planar = SlidingDepthwise(**vars(layer), is_planar=True)
        planar.source, planar.output = source, output
    graph.ops = [op for op in graph.ops if op not in absorbed]


def slide_in_place(graph: Graph, target: Target) -> None:
    for position, op in enumerate(graph.ops):
        if type(op) is not Depthwise or op.source.kind != "f32" or op.horizontal.dilation > 1:
            continue
        is_worth_it = op.horizontal.size > 3 or op.source.shape[3] <= _MOST_INTERLEAVED_CHANNELS
        if is_worth_it and _slides(op, target):
            graph.ops[position] = SlidingDepthwise(**vars(op), is_planar=False)


def _operand_of(op: Elementwise) -> Value | None:
    """For a function of one float tensor, such as SiLU, which is the same in any layout."""
    tensors = [x for x in op.inputs if x.size > 1]
    is_function = [(x.kind, x.size) for x in (*tensors, op.output)] == [("f32", op.output.size)] * 2
    return tensors[0] if is_function else None


def _only_widens(copy: Copy, value: Value) -> bool:
    """As staging does for the next product."""
    is_whole = [piece.content for piece in copy.pieces] == [View.of(value)]
    return is_whole and copy.output.kind == "i16" and copy.output.buffer.outside is None


def _slides(layer: Depthwise, target: Target) -> bool:
    (_, _, width, channels), across, bias = layer.source.shape, layer.horizontal, layer.epilogue.bias
    if layer.source.kind == "u8":
        if target.byte_dot == "u8" and layer.weights.fits_bytes:  # a dot product is quicker still
            return False
        if "is exact" not in layer.notes:
            layer.notes["is exact"] = bias is None or np.abs(bias).max() <= _LARGEST_BIAS
        if not layer.notes["is exact"]:
            return False
    return (
        layer.source.kind in ("f32", "u8")
        and sliding_variant(layer) in SLIDING_VARIANTS
        and not layer.is_exact
        and layer.vertical[:3] == across[:3]
        and across.dilation <= (_WIDEST_DILATION if across.stride == 1 else 1)
        and max(across.padding(width, layer.output.shape[2])) <= across.size // 2 * across.dilation
        and channels >= target.lanes
    )
