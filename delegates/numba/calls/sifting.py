"""Exact 8-bit products with 16-bit partial sums.

Most values of a source are near its zero point, so a few of their products add up within 16 bits. A `Sift`
proves that for each such *group*, from the largest weight that each value can meet, and sets aside the pairs
of values that spoil the proof. The product adds those *outliers* in 32 bits. With too many, the plain kernel
runs instead.

For a source v, less a `centre` c, and weights w that are moved by a `shift` s to suit the instruction:

    sum(v w) = sum over the rest((v - c)(w + s) - s (v - c)) + sum over outliers((v - c) w) + c sum(w)
"""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import IMAGE_KINDS, Family, combinations
from lite.delegates.numba.calls.products import Matmul

SIFT_WIDTH = 32
"""The values that are sifted at once."""
LONGEST_GROUP = 4
"""In words of the source. Each of the two 16-bit sums of a channel takes two bytes of each word."""
GROUP_BYTES = 4 * LONGEST_GROUP
HIGHEST_UNSIGNED_ZERO = 40
"""With a higher zero point, that is the centre and the source is the signed operand. Else the centre is 0."""
GRACE_PIXELS = 4
"""A sift may spend the outliers of so many pixels ahead before it gives up."""
SIFTED_TILE_ROWS = 3


class Sift(NamedTuple):
    """Narrow a `Matmul`'s source to bytes without outliers, then make one of two lists of calls."""

    pixels: int = 0
    source: int = 0
    source_step: int = 0
    pixel_offsets: int = 0
    run_offsets: int = 0
    row_scales: int = 0
    row_scales_step: int = 0
    findings: int = 0
    """Room for `Findings`, and then for the outliers."""
    rows: int = 0
    """Room for the bytes. Each row ends with a `RowEnd`."""
    panel: int = 0
    sifted: int = 0
    """The calls from here to `plain` are made if the sift succeeds, else those to `end`."""
    plain: int = 0
    end: int = 0
    runs: int = 0
    """From here on, nothing depends on the band or on the size of the images."""
    run_bytes: int = 0
    weights_step: int = 0
    row_step: int = 0
    zero_point: int = 0
    """Unless each row has its own."""
    peaks: int = 0
    """For each value of each run, a byte: its largest shifted weight. Zeros pad a run to whole `SIFT_WIDTH`s.
    Those for an unsigned source come first, and are negated magnitudes."""
    shift_if_unsigned: int = 0
    shift_if_signed: int = 0
    weight_sums: int = 0
    affordable: int = 0
    """A table of the outliers that are worth it in 256 pixels, by the words of a group."""


SIFT_VARYING = Sift._fields.index("runs")


class Findings(NamedTuple):
    is_signed: int
    group_words: int
    outliers: int
    """An even number. The last may be a pair of zeros."""
    shift: int
    weight_sums: int
    """A table with 32 bits for each channel."""
    panel: int
    """Room for one panel of the weights, laid out for bytes."""


class Outlier(NamedTuple):
    places: int
    """The offset of its pixel's sums, and in the upper half that of its weights in a panel."""
    pair: int
    """Two 16-bit values, less the centre."""


class RowEnd(NamedTuple):
    centre: int
    correction: int
    """What takes the shift out of the sums."""


SIFT = Family("sift.sift", Sift, lambda target: [()] * target.sifts)
SIFTED_MATMUL = Family(
    "sifted_matmul.sifted_matmul", Matmul, lambda target: combinations((*IMAGE_KINDS, "steps")) * target.sifts
)
