"""Moving lanes between vectors."""

from __future__ import annotations

from collections.abc import Sequence

from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.tile import Tile, each, shuffle, stacked


def picked(a: Tile, b: Tile, lanes: Sequence[int]) -> Tile:
    """Those of `b` are numbered after those of `a`."""
    return each(lambda x, y: shuffle(x, y, lanes), a, b)


def joined(tile: Tile) -> Tile:
    """A column of vectors as one. Their number is a power of two."""
    while tile.rows > 1:
        tile = picked(tile[::2], tile[1::2], range(2 * tile.type.count))
    return tile


@macro
def transposed(tile: Tile) -> Tile:
    """Each square of a column of vectors: log2(side) rounds of interleaving its two halves."""
    side, count = tile.rows, tile.type.count
    for _ in range(side.bit_length() - 1):
        halves = (
            [lane for i in range(count) if i % side // (side // 2) == half for lane in (i, i + count)]
            for half in range(2)
        )
        low, high = (picked(tile[: side // 2], tile[side // 2 :], lanes) for lanes in halves)
        tile = stacked([row for pair in zip(low, high, strict=True) for row in pair])
    return tile
