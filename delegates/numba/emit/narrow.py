"""Products with so few channels that a panel would leave most lanes idle, such as a mask's last layer."""

from __future__ import annotations

import numpy as np

from lite.compiler.values import KIND_BYTES, ceil_div
from lite.compiler.weights import Weights
from lite.delegates.numba.calls.products import NARROW_MATMUL
from lite.delegates.numba.constants import Packed
from lite.delegates.numba.ops import Product
from lite.delegates.numba.target import Target

# In multiply-adds of a vector, for each pixel.
_ADDING_UP_LANES, _STORING_A_FEW = 5, 6
_DTYPES = {"f32": np.float32, "i16": np.int16, "u8": np.int8, "i8": np.int8}
"""Of the weights, by the kind of the source."""


def share_of_time(op: Product, target: Target) -> float:
    """What the narrow kernel takes of the panel's time. It is 1 where that kernel is not to be used."""
    channels, taps_y, taps_x, depth = op.weights.shape
    if 2 * channels > target.lanes or op.groups > 1 or op.weights.has_16_bits:
        return 1
    if (op.source.kind, op.output.kind, channels) not in NARROW_MATMUL.variants(target):
        return 1
    runs = taps_y * taps_x // op.joined_taps
    steps = ceil_div(op.joined_taps * depth * op.source.itemsize, 4)
    narrow = channels * (runs * ceil_div(steps, target.lanes) + _ADDING_UP_LANES)
    return min(narrow / (runs * steps + _STORING_A_FEW), 1)


def pack(weights: Weights, runs: int, source_kind: str, target: Target) -> Packed:
    """From [channel, run, k] to [run, vector, channel, k in the vector], padded with zeros."""
    channels, width = weights.shape[0], 4 * target.lanes // KIND_BYTES[source_kind]
    matrix = weights.load().reshape(channels, runs, -1).astype(_DTYPES[source_kind])
    vectors = np.pad(matrix, ((0, 0), (0, 0), (0, -matrix.shape[2] % width))).reshape(channels, -1, width)
    sums = None if source_kind == "f32" else matrix.sum((1, 2), np.int64)
    return Packed(Packed.copy_of(vectors.swapaxes(0, 1)).array, sums)
