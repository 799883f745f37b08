"""Attention, and finding the keys that its mask lets through."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import Family, combinations

HIDDEN = -1e4
"""A key may be passed over where the mask is this low. It is the mildest value that exporters mask with."""
MARGIN = 8
"""If a row's best score, mask included, is not this many times nearer to 0 than the highest mask that was
passed over, the weights of those keys may not be zero. Then the tile is computed again, with every key."""


class VisibleRuns(NamedTuple):
    """For each tile of queries, a list of 32-bit words.

    They are the highest mask that is passed over, as a float; a count; and so many runs of keys, each as its
    first and the one after its last. A run begins at a whole vector.
    """

    matrices: int
    rows: int
    tile_rows: int
    mask: int
    mask_starts: int
    """A table with the offset of each query's row of the mask."""
    length: int
    output: int
    output_step: int


VISIBLE_RUNS = Family("attention.visible_runs", VisibleRuns)


class Attend(NamedTuple):
    """Some rows of each of several dense matrices of queries.

    The keys of a matrix begin at the offset that a table gives. One of their two steps is the size of an
    element. The same holds for the values.
    """

    matrices: int
    rows: int
    matrix_rows: int
    queries: int
    depth: int
    output: int
    width: int
    keys: int
    key_starts: int
    key_step: int
    key_depth_step: int
    values: int
    value_starts: int
    value_step: int
    value_depth_step: int
    mask: int
    mask_starts: int
    is_masked: int
    """If not, the mask is all zeros."""
    is_mask_shared: int
    """Whether all queries of a matrix have the same row of the mask."""
    runs: int
    """The first tile's list, as `VisibleRuns` leaves it."""
    runs_step: int
    matrix_runs_step: int
    all_runs: int
    """A list that passes over nothing."""
    workspace: int
    squash: float
    """Unless it is 0, a product p becomes tanh(p * squash)."""
    scale: float
    cut: float
    """A mask below it takes the score's place. Any other is added."""


CACHE_KINDS = ("f32", "f16")

MANY_BLOCK = 96
"""The keys whose scores are held at a time. It is whole vectors, and whole tiles of a product."""
ATTEND_MANY = Family("attention.attend_many", Attend, lambda _: combinations(CACHE_KINDS))

FEW_BLOCK = 1024
FEW_ROWS = 4
OVERRUN = 64
"""Floats that may be written past a row of the workspace."""
ATTEND_FEW = Family(
    "attention.attend_few", Attend, lambda _: combinations(CACHE_KINDS, range(1, FEW_ROWS + 1))
)


class TwoProducts(NamedTuple):
    """output = a * b * first_scale + c * d * second_scale. Each factor has a table of its rows' offsets."""

    rows: int
    columns: int
    output: int
    output_step: int
    first_scale: float
    a: int
    a_starts: int
    b: int
    b_starts: int
    second_scale: float
    c: int
    c_starts: int
    d: int
    d_starts: int


TWO_PRODUCTS = Family("attention.two_products", TwoProducts)
