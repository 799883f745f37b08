"""Running convolutions by Winograd's method, with up to 4 times fewer multiplications.

It takes windows of 3x3; and in floats, those of 5x5, and any that has 3 or 5 taps along one axis.
They may be dilated.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lite.compiler.expressions import Activation
from lite.compiler.graph import Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.layers import Axis, Convolution
from lite.compiler.values import Value, ceil_div
from lite.delegates.numba.calls.winograd import (
    WINOGRAD_FORMS,
    WINOGRAD_TILES,
    WinogradForm,
    WinogradTile,
    winograd_kinds,
)
from lite.delegates.numba.ops import WinogradInput, WinogradOutput
from lite.delegates.numba.target import Target
from lite.schema import Array

_FEWEST_VECTORS = 2
"""Of channels. With fewer, the transforms cost more than they save."""
_FEWEST_TILES = 12
"""With fewer, the time goes into reading the transformed weights, which are larger."""
_FEWEST_SAVED_TERMS = 36
"""Of each sum, to pay for the transforms."""
_MOST_TERMS = 2 / 3
"""As a share of the direct method's, with the tiles that hang over the edge."""


def suits_winograd(layer: Convolution, target: Target) -> bool:
    """At some size of the image."""
    (channels, taps_y, taps_x, depth), lanes = layer.weights.shape, max(target.lanes, 8)
    kind = "u8" if layer.on_the_fly else layer.source.kind
    if kind not in winograd_kinds(target) or not (layer.on_the_fly or kind == layer.output.kind):
        return False
    if layer.groups > 1 or min(channels, depth) < _FEWEST_VECTORS * lanes:
        return False
    terms = taps_y * taps_x * depth
    return any(terms * (1 - _share(tile)) >= _FEWEST_SAVED_TERMS for tile in _tiles_for(layer, kind))


def _tiles_for(layer: Convolution, kind: str) -> Iterator[WinogradTile]:
    """Best first."""
    for tile in WINOGRAD_TILES[kind]:
        axes = zip((layer.vertical, layer.horizontal), tile[:2], strict=True)
        fits = all(side == 1 or axis[:2] == (tile.taps, 1) for axis, side in axes)
        if fits and (kind == "f32" or _stays_exact(layer, tile.height)):
            yield tile


def _share(tile: WinogradTile) -> float:
    """Of the direct method's multiplications."""
    return math.prod(tile.points) / math.prod(side * tile.taps for side in tile[:2] if side > 1)


def _stays_exact(layer: Convolution, side: int) -> bool:
    """For bytes: whether the filters fit 16 bits, and 32 bits hold the sums times the gain's power of two."""
    gain, is_small = WINOGRAD_FORMS["u8", side + 2].gain ** 2, layer.weights.fits_bytes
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
        tile = None
        if isinstance(layer, Convolution) and suits_winograd(layer, target):
            assert layer.epilogue.residual is None and layer.epilogue.activation == Activation.PLAIN
            key = (layer.weights.key, layer.vertical[:3], layer.horizontal[:3])
            tile = graph.choices[key] if key in graph.choices else _best_tile(layer)
            if layer.weights.key is not None:
                graph.choices[key] = tile
        ops.extend(_transformed(layer, tile) if tile and isinstance(layer, Convolution) else [layer])
    graph.ops = ops


def _dilation(layer: Convolution, tile: WinogradTile) -> tuple[int, int]:
    return (
        layer.vertical.dilation if tile.height > 1 else 1,
        layer.horizontal.dilation if tile.width > 1 else 1,
    )


def _grid(layer: Convolution, tile: WinogradTile) -> tuple[int, int]:
    """The rows and columns of tiles, in whole blocks."""
    axes = zip(layer.output.shape[1:3], tile[:2], _dilation(layer, tile), strict=True)
    rows, columns = (ceil_div(length, side * dilation) * dilation for length, side, dilation in axes)
    return rows, columns


def _best_tile(layer: Convolution) -> WinogradTile | None:
    batch, height, width, _ = layer.output.shape
    for tile in _tiles_for(layer, layer.source.kind):
        count = math.prod(_grid(layer, tile))
        share = _share(tile) * count * tile.height * tile.width / (height * width)
        if batch * count >= _FEWEST_TILES and share < _MOST_TERMS:
            return tile
    return None


def _as_column(layer: Convolution) -> Convolution:
    """An image of one row is laid out like one of one column, whose rows bands and threads can share."""
    source, output = (x.reshaped(x.shape[0], x.shape[2], 1, x.shape[3]) for x in (layer.source, layer.output))
    return dataclasses.replace(
        layer, source=source, output=output, vertical=layer.horizontal, horizontal=Axis()
    )


def _transformed(layer: Convolution, tile: WinogradTile) -> list[Op]:
    """Along an axis that the tile leaves as it is, the products keep the window, but not its padding."""
    transform = functools.partial(_transformed_filters, kind=layer.source.kind, tile=tile)
    how, points = ("winograd", tile), math.prod(tile.points)
    notes = layer.notes.setdefault(how, {})
    if layer.source.shape[1] == layer.output.shape[1] == 1 and layer.vertical == Axis():
        layer, tile = _as_column(layer), WinogradTile(tile.width, 1, tile.taps)
    (batch, _, _, channels), depth = layer.output.shape, layer.source.shape[3]
    down = layer.vertical.shifted(0) if tile.height == 1 else Axis()
    across = layer.horizontal.shifted(0) if tile.width == 1 else Axis()
    (rows, columns), dilation = _grid(layer, tile), _dilation(layer, tile)
    tile_kind, product_kind = ("f32", "f32") if layer.source.kind == "f32" else ("i16", "i32")
    tiles = Value.new((batch, down.reach(rows), across.reach(columns), points * depth), tile_kind)
    products = Value.new((batch, rows, columns, points * channels), product_kind)
    weights = layer.weights.derived(how, (points * channels, down.size, across.size, depth), transform)
    if weights.scales is not None:
        weights = dataclasses.replace(weights, scales=np.ones(1), fits_bytes=False)
    top, left, nodes = layer.vertical.before, layer.horizontal.before, layer.nodes
    return [
        WinogradInput(
            source=layer.source, tile=tile, dilation=dilation, top=top, left=left, output=tiles, nodes=nodes
        ),
        Convolution(
            source=tiles,
            weights=weights,
            groups=points,
            vertical=down,
            horizontal=across,
            output=products,
            nodes=nodes,
            notes=notes,
        ),
        WinogradOutput(
            source=products,
            tile=tile,
            dilation=dilation,
            layer=layer,
            output=layer.output,
            nodes=nodes,
            notes=notes,
        ),
    ]


def _filter_line(form: WinogradForm, taps: int) -> Array:
    """From the taps of an axis to the points."""
    rows: list[list[Any]] = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5]]
    if form.points:  # each point's powers, over the product of its distances to the others
        a, b = form.points
        points = (0, a, -a, b, -b)
        rows = [[p**n / np.prod([p - q for q in points if q != p]) for n in range(taps)] for p in points]
    return np.asarray(np.multiply([*rows, [0] * (taps - 1) + [1 / form.last_gain]], form.gain))


def _transformed_filters(filters: Array, kind: str, tile: WinogradTile) -> Array:
    """From [channel, y, x, depth] to [point, channel, the axis that is left if any, depth]."""
    line = _filter_line(WINOGRAD_FORMS[kind, max(tile.points)], tile.taps)
    axes = [axis for axis, side in ((1, tile.height), (2, tile.width)) if side > 1]
    matrix = np.kron(line, line) if len(axes) > 1 else line
    by_tap = np.moveaxis(filters, axes, range(len(axes))).reshape(matrix.shape[1], -1)
    transformed = matrix.astype(np.float32) @ by_tap.astype(np.float32, copy=False)
    return np.asarray(transformed if kind == "f32" else transformed.astype(np.int16))
