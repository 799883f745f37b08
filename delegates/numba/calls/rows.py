"""Operations on each row of a dense matrix."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import IMAGE_KINDS, INDEX_KINDS, Family, combinations

_REDUCTIONS = combinations(("sum", "max", "min"), IMAGE_KINDS)


class Rows(NamedTuple):
    source: int
    output: int
    rows: int
    columns: int
    factor: float


SOFTMAX = Family("rows.softmax", Rows)
HADAMARD = Family("hadamard.hadamard", Rows)
ARG_MAX = Family("rows.arg_max", Rows, lambda _: combinations(IMAGE_KINDS, INDEX_KINDS))
REDUCE_ROWS = Family("rows.reduce_rows", Rows, lambda _: _REDUCTIONS)

LONGEST_SHORT_ROW = 64
SHORT_SOFTMAX = Family("short_rows.short_softmax", Rows)
SHORT_ARG_MAX = Family("short_rows.short_arg_max", Rows, lambda _: combinations(IMAGE_KINDS, INDEX_KINDS))
SHORT_REDUCE = Family("short_rows.short_reduce", Rows, lambda _: _REDUCTIONS)


class Columns(NamedTuple):
    """Reduce the middle axis of a dense [blocks, rows, columns] tensor."""

    source: int
    output: int
    blocks: int
    rows: int
    columns: int
    factor: float


REDUCE_COLUMNS = Family("rows.reduce_columns", Columns, lambda _: _REDUCTIONS)


class Normalize(NamedTuple):
    source: int
    output: int
    rows: int
    columns: int
    gains: int
    offsets: int
    epsilon: float
    is_centred: int
    """Otherwise the mean is taken to be 0."""


NORMALIZE = Family("rows.normalize", Normalize)


class Fourier(NamedTuple):
    """The transform of each row of floats, cut or padded to `length`, a power of two from 2 up."""

    source: int
    output: int
    rows: int
    columns: int
    length: int
    twiddles: int
    """The first `length` / 2 + 1 roots of unity, clockwise, as pairs of doubles."""
    order: int
    """The numbers below `length` / 2 with their bits reversed."""
    workspace: int
    """Room for `length` vectors."""


REAL_FOURIER = Family("fourier.real_fourier", Fourier)
