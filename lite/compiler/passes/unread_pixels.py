"""Not computing the pixels that strided 1x1 layers step over, as those at the start of a ResNet's stages do.

The stride moves into the layer before them, and on from there if that is a 1x1 layer too.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict

from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.layers import Axis, Convolution, Depthwise, Layer
from lite.compiler.ops.movement import Copy
from lite.compiler.values import Buffer, Value, View


def skip_unread_pixels(graph: Graph) -> None:
    if not any(isinstance(op, Layer) and _samples(op) for op in graph.ops):
        return
    ops: list[Op] = []
    """Last first."""
    readers: defaultdict[Buffer, list[int]] = defaultdict(list)
    for op in reversed(graph.ops):
        made, places = [op], readers[op.output.buffer]
        samplers = _samplers(op.output, [ops[place] for place in places])
        if isinstance(op, Convolution | Depthwise) and samplers:
            strided = _strided(op, samplers[0])
            if not any(map(graph.backend.why_not, strided)):
                made = strided
                for place, layer in zip(places, samplers, strict=True):
                    source = layer.source._replace(buffer=made[0].output.buffer, shape=made[0].output.shape)
                    ops[place] = dataclasses.replace(layer, source=source, vertical=Axis(), horizontal=Axis())
        for each in made:
            for value in each.inputs:
                readers[value.buffer].append(len(ops))
            ops.append(each)
    graph.ops = ops[::-1]


def _samples(layer: Layer) -> bool:
    """One that quantizes on the fly needs all pixels for their range."""
    return (
        layer.vertical.size == layer.horizontal.size == 1
        and layer.vertical.stride * layer.horizontal.stride > 1
        and layer.padding == ((0, 0), (0, 0))
        and not (isinstance(layer, Convolution) and layer.on_the_fly)
    )


def _samplers(image: Value, readers: list[Op]) -> list[Layer]:
    """All of the readers, if they take the same pixels, and nobody else wants the image."""
    layers = [
        layer
        for layer in readers
        if isinstance(layer, Layer)
        and _samples(layer)
        and (layer.source.buffer, layer.source.shape) == (image.buffer, image.shape)
        and (layer.epilogue.residual is None or layer.epilogue.residual.buffer is not image.buffer)
    ]
    grids = [(layer.vertical.stride, layer.horizontal.stride, layer.output.shape[:3]) for layer in layers]
    is_private = image.buffer.outside is None and len(layers) == len(readers)
    return layers if is_private and all(grid == grids[0] for grid in grids) else []


def _strided(layer: Layer, sampler: Layer) -> list[Op]:
    """The layer for those pixels alone, and then the copy that picks them from its residual."""
    down, across, epilogue = sampler.vertical.stride, sampler.horizontal.stride, layer.epilogue
    shape, copies = (*sampler.output.shape[:3], layer.output.shape[3]), []
    if epilogue.residual is not None:
        whole = View.of(epilogue.residual.reshaped(*layer.output.shape))
        image, row, pixel, channel = whole.strides
        picked = View(whole.value, shape, (image, row * down, pixel * across, channel))
        copies = [dataclasses.replace(Copy.of(picked, whole.value.similar(*shape)), nodes=layer.nodes)]
        epilogue = epilogue._replace(residual=copies[0].output)
    strided = dataclasses.replace(
        layer,
        output=layer.output.similar(*shape),
        vertical=layer.vertical._replace(stride=layer.vertical.stride * down),
        horizontal=layer.horizontal._replace(stride=layer.horizontal.stride * across),
        epilogue=epilogue,
    )
    return [strided, *copies]
