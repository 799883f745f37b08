"""Running 3x3 convolutions by Winograd's method, with 2.25 or 4 times fewer multiplications."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from lite.compiler.expressions import Activation
from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.layers import Convolution
from lite.compiler.values import Value, ceil_div
from lite.delegates.numba.calls.products import WINOGRAD_FORMS, WinogradForm, winograd_kinds
from lite.delegates.numba.ops import WinogradInput, WinogradOutput, ranges_of
from lite.delegates.numba.target import Target
from lite.schema import Array

_FEWEST_VECTORS = 2
"""Of channels. With fewer, the transforms cost more than they save."""
_FEWEST_TILES = 12
"""With fewer, the time goes into reading the transformed weights, which are larger."""


def suits_winograd(layer: Convolution, target: Target) -> bool:
    (channels, _, _, depth), lanes = layer.weights.shape, max(target.lanes, 8)
    kind = "u8" if layer.on_the_fly else layer.source.kind
    return (
        (layer.on_the_fly is not None or kind == layer.output.kind)
        and kind in winograd_kinds(target)
        and layer.groups == 1
        and all(
            (axis.size, axis.stride, axis.dilation) == (3, 1, 1)
            for axis in (layer.vertical, layer.horizontal)
        )
        and min(channels, depth) >= _FEWEST_VECTORS * lanes
        and (kind == "f32" or _stays_exact(layer, 2))
    )


def _stays_exact(layer: Convolution, side: int) -> bool:
    """For bytes: whether the filters fit 16 bits, and 32 bits hold the sums times the gain's power of two."""
    gain, is_small = WINOGRAD_FORMS["u8", side].gain ** 2, layer.weights.fits_bytes
    if side > 2 and not is_small:
        return False
    most_weight = 2**31 / (128 * (gain & -gain))
    if 9 * layer.weights.shape[3] * (128 if is_small else 255) < most_weight:
        return True
    if "heaviest filter" not in layer.notes:
        layer.notes["heaviest filter"] = int(
            np.abs(layer.weights.load(), dtype=np.int16).sum((1, 2, 3)).max()
        )
    return bool(layer.notes["heaviest filter"] < most_weight)


def use_winograd(graph: Graph, target: Target) -> None:
    ops: list[Op] = []
    for layer in graph.ops:
        side = 0
        if isinstance(layer, Convolution) and suits_winograd(layer, target):
            assert layer.epilogue.residual is None and layer.epilogue.activation == Activation.PLAIN
            side = graph.choices[key] if (key := layer.weights.key) in graph.choices else _tile_side(layer)
            if key is not None:
                graph.choices[key] = side
        ops.extend(_transformed(layer, side) if side and isinstance(layer, Convolution) else [layer])
    graph.ops = ops


def _tile_side(layer: Convolution) -> int:
    batch, height, width, _ = layer.output.shape
    for side in (4, 2) if layer.source.kind == "f32" or _stays_exact(layer, 4) else (2,):
        tiles = ceil_div(height, side) * ceil_div(width, side)
        if batch * tiles >= _FEWEST_TILES and tiles * (side + 2) ** 2 < 6 * height * width:
            return side
    return 0


def _transformed(layer: Convolution, side: int) -> list[Op]:
    (batch, height, width, channels), depth = layer.output.shape, layer.source.shape[3]
    grid, points = (batch, ceil_div(height, side), ceil_div(width, side)), (side + 2) ** 2
    tile_kind, product_kind = ("f32", "f32") if layer.source.kind == "f32" else ("i16", "i32")
    tiles = Value.new((*grid, points * depth), tile_kind)
    products = Value.new((*grid, points * channels), product_kind)
    weights = layer.weights.derived(
        ("winograd", side),
        (points * channels, 1, 1, depth),
        functools.partial(_transformed_filters, form=WINOGRAD_FORMS[layer.source.kind, side]),
    )
    if weights.scales is not None:
        weights = dataclasses.replace(weights, scales=np.ones(1), fits_bytes=False)
    notes = layer.notes.setdefault(("winograd", side), {})
    top, left, nodes = layer.vertical.before, layer.horizontal.before, layer.nodes
    return [
        WinogradInput(source=layer.source, side=side, top=top, left=left, output=tiles, nodes=nodes),
        Convolution(source=tiles, weights=weights, groups=points, output=products, nodes=nodes, notes=notes),
        WinogradOutput(
            source=products,
            side=side,
            layer=layer,
            ranges=ranges_of(layer),
            output=layer.output,
            nodes=nodes,
            notes=notes,
        ),
    ]


def _transformed_filters(filters: Array, form: WinogradForm) -> Array:
    """From [channel, 3, 3, depth] to [point, channel, depth]."""
    rows: list[list[Any]] = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5]]
    if form.points:  # each point's powers, over the product of its distances to the others
        a, b = form.points
        points = (0, a, -a, b, -b)
        rows = [[p**n / np.prod([p - q for q in points if q != p]) for n in range(3)] for p in points]
    line = np.multiply([*rows, [0, 0, 1 / form.last_gain]], form.gain)
    by_tap = filters.reshape(len(filters), 9, -1).swapaxes(0, 1).reshape(9, -1)
    transformed = np.kron(line, line).astype(np.float32) @ by_tap.astype(np.float32, copy=False)
    return np.asarray(transformed if filters.dtype.kind == "f" else transformed.astype(np.int16))
