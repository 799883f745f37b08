"""The fast Walsh-Hadamard transform."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lite.delegates.numba.calls.rows import Rows
from lite.delegates.numba.native.arithmetic import fma, maximum
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, store
from lite.delegates.numba.native.tile import Site, Tile, choose, constant, shuffle, single


def hadamard() -> Callable[[Rows], None]:
    """Of each row times `factor`. The columns are a power of two, so short rows share a vector."""
    lanes = Site.target.lanes

    def butterflies(vector: Tile, distance: int) -> Tile:
        partners = shuffle(vector.only, vector.only, [lane ^ distance for lane in range(lanes)])
        signs = constant(vector.type, [-1.0 if lane & distance else 1.0 for lane in range(lanes)])
        return fma(vector, single(signs), single(partners))

    @macro
    def within_vector(vector: Tile, columns: int) -> Tile:
        for distance in (1 << level for level in range(lanes.bit_length() - 1)):
            vector = choose(columns > distance, partial(butterflies, vector, distance), vector)
        return vector

    def kernel(a: Rows) -> None:
        size, stretch = a.rows * a.columns, maximum(a.columns, lanes)
        for first in range(0, size, stretch):
            for at in range(first, first + stretch, lanes):
                store(
                    a.output + 4 * at, within_vector(load(a.source + 4 * at) * a.factor, a.columns), size - at
                )
            row, apart = a.output + 4 * first, 4 * lanes
            while apart < 4 * a.columns:
                for at in range(0, 2 * a.columns, 4 * lanes):
                    place = row + at + (at & -apart)
                    left, right = load(place), load(place + apart)
                    store(place, left + right)
                    store(place + apart, left - right)
                apart *= 2

    return kernel
