"""Quantizing the images of dynamic-range convolutions in two parts: their ranges, and then their rows.

Only the first needs all of an image, so threads share both, and the second joins the layer's chain.
"""

from __future__ import annotations

from collections.abc import Hashable

from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.layers import Convolution
from lite.compiler.values import Value
from lite.delegates.numba.ops import Extremes, QuantizeImage, QuantizeRows, RangedConvolution, source_kind
from lite.delegates.numba.passes.winograd import suits_winograd
from lite.delegates.numba.target import Target

_SMALLEST_PART, _MOST_PARTS = 1024, 32


def quantize_images(graph: Graph, target: Target) -> None:
    """An image of one pixel is a row, which staging quantizes in one go."""
    ops: list[Op] = []
    made: dict[Hashable, Value] = {}

    def once(key: Hashable, op: Op) -> Value:
        if key not in made:
            made[key] = op.output
            ops.append(op)
        return made[key]

    for layer in graph.ops:
        if not (isinstance(layer, Convolution) and layer.on_the_fly):
            ops.append(layer)
            continue
        source, symmetry, nodes = layer.source, layer.on_the_fly, layer.nodes
        (images, height, width, depth), (down, across) = source.shape, layer.padding
        padded = (images, height + sum(down), width + sum(across), depth)
        if padded[1:3] == (1, 1):
            ops.append(layer)
            continue
        kind, parts = source_kind(layer, target), _parts_of(source.size // images)
        rows = source.reshaped(images * parts, source.size // (images * parts))
        pairs = once(source, Extremes(source=rows, output=Value.new((images * parts, 2)), nodes=nodes))
        # An image has the range of its parts' extremes. Only the header of what they become is wanted.
        ranging = QuantizeRows.of(pairs.reshaped(images, 2 * parts), 2 * parts, kind, symmetry, nodes)
        ranges = once((source, kind, symmetry), ranging)
        output = Value.new(padded, "u8" if suits_winograd(layer, target) else kind)
        image = QuantizeImage(
            source=source, ranges=ranges, top=down[0], left=across[0], output=output, nodes=nodes
        )
        ranged = RangedConvolution(**vars(layer), ranges=ranges)
        ranged.source = once((ranges, layer.padding, output.kind), image)
        ranged.vertical, ranged.horizontal = layer.vertical.shifted(0), layer.horizontal.shifted(0)
        ops.append(ranged)
    graph.ops = ops


def _parts_of(size: int) -> int:
    """Equal ones, for threads to share."""
    most = min(max(size // _SMALLEST_PART, 1), _MOST_PARTS)
    return next(parts for parts in range(most, 0, -1) if size % parts == 0)
