"""Copies and gathers."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import INDEX_KINDS, Family, combinations


class Copy(NamedTuple):
    """Runs of bytes, in three nested loops from the outermost in."""

    source: int
    output: int
    run: int
    """In bytes of the source."""
    pattern: int
    """32 bits, to exclusive-or with when copying, or to fill with."""
    count0: int
    source_step0: int
    output_step0: int
    count1: int
    source_step1: int
    output_step1: int
    count2: int
    source_step2: int
    output_step2: int


COPY = Family("movement.copy", Copy, lambda _: combinations(("copy", "fill", "widen")))

TRANSPOSE_SIDE, INTERLEAVED_PIXELS = 8, 16
TRANSPOSED_SIZES, FEW_CHANNELS = (1, 2, 4), (2, 3, 4)
TRANSPOSE = Family("transposing.transpose", Copy, lambda _: combinations(TRANSPOSED_SIZES))
INTERLEAVE = Family("transposing.interleave", Copy, lambda _: combinations(TRANSPOSED_SIZES, FEW_CHANNELS))
SEPARATE = Family("transposing.separate", Copy, lambda _: combinations(TRANSPOSED_SIZES, FEW_CHANNELS))


class Gather(NamedTuple):
    source: int
    output: int
    run: int
    indices: int
    index_count: int
    limit: int
    blocks: int
    """The same indices apply to this many consecutive tables of `limit` runs."""
    fault: int
    """Two words to receive `fault_code` and the index, if one is out of range."""
    fault_code: int


GATHER = Family("movement.gather", Gather, lambda _: combinations(INDEX_KINDS))


class IndexBound(NamedTuple):
    """How one coordinate of a position moves an address."""

    stride: int
    highest: int
    wrap: int
    """Added to a negative coordinate."""
    fault_code: int
    """For a coordinate out of range. With 0, it is quietly moved into range."""


class DynamicSlice(NamedTuple):
    """Run the calls from `calls` to `end` with one argument moved by a position that only the run tells."""

    position: int
    bounds: int
    calls: int
    end: int
    argument: int
    """Its offset within each call."""
    fault: int


DYNAMIC_SLICE = Family("logic.dynamic_slice", DynamicSlice, lambda _: combinations(INDEX_KINDS))
