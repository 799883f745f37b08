"""Cutting a matrix of weights into panels as wide as a register tile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lite.compiler.values import KIND_BYTES, ceil_div
from lite.compiler.weights import Weights
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.pages import Slab
from lite.delegates.numba.target import Target
from lite.schema import TensorType

_TYPES = {"f32": "FLOAT32", "bf16": "BFLOAT16", "i8": "INT8", "i16": "INT16"}


class Panels(NamedTuple):
    """`number` panels side by side, each `vectors` wide, starting at vector `first`."""

    first: int
    number: int
    vectors: int

    @property
    def end(self) -> int:
        return self.first + self.number * self.vectors


def panel_widths(channels: int, source_kind: str, target: Target) -> list[int]:
    """In vectors: as few panels as possible, and as even, since a narrow tile does less for each load."""
    vectors = ceil_div(channels, target.lanes)
    count = ceil_div(vectors, target.panel_vectors)
    if count > 1 and vectors % 2 and target.widest_panel(source_kind) > target.panel_vectors:
        count -= 1
    narrow, wider = divmod(vectors, count)
    return [narrow + 1] * wider + [narrow] * (count - wider)


def runs_of(widths: list[int], first: int = 0, end: int | None = None) -> Iterator[Panels]:
    """Some of the panels, in runs of one width."""
    chosen, position = widths[first:end], sum(widths[:first])
    for width in sorted(set(chosen), reverse=True):
        yield (panels := Panels(position, chosen.count(width), width))
        position = panels.end


def pack(
    weights: Weights, groups: int, runs: int, source_kind: str, kind: str, target: Target, slab: Slab
) -> Packed:
    """From [group, channel, run, k] to [group, panel, run, step, channel, k in the step].

    A step takes four bytes of the source. Runs and channels are padded with zeros to whole ones.
    """
    channels = weights.shape[0] // groups
    matrix = weights.load().reshape(groups, channels, runs, -1)
    widths, unit = panel_widths(channels, source_kind, target), 4 // KIND_BYTES[source_kind]
    spare_channels, spare_depth = sum(widths) * target.lanes - channels, -matrix.shape[3] % unit
    sums = None if kind in ("f32", "bf16") else matrix.sum((2, 3), np.int64)
    matrix = matrix.astype(TensorType[_TYPES[kind]].dtype, copy=False)
    if spare_channels or spare_depth:
        matrix = np.pad(matrix, ((0, 0), (0, spare_channels), (0, 0), (0, spare_depth)))
    # Moving a step's elements as one wider element makes the transposition several times quicker.
    steps = (
        np.ascontiguousarray(matrix).reshape(groups, matrix.shape[1], -1).view(f"u{unit * matrix.itemsize}")
    )
    packed = slab.array(steps.shape, steps.dtype)
    for panels in runs_of(widths):
        span, width = (
            slice(panels.first * target.lanes, panels.end * target.lanes),
            panels.vectors * target.lanes,
        )
        for group in range(groups):
            destination = packed[group, span].reshape(panels.number, -1, width)
            destination[...] = steps[group, span].reshape(panels.number, width, -1).swapaxes(1, 2)
    del matrix, steps
    weights.release()
    return Packed(packed, sums)
