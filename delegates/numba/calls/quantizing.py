"""Quantizing floats during a run, for dynamic-range layers."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import Family, combinations
from lite.delegates.numba.calls.packed import nibble_source

QUANTIZED_ROW_HEADER = 8
"""A row that is quantized on the fly starts with its scale and its zero point, as floats."""


class QuantizeRows(NamedTuple):
    source: int
    output: int
    rows: int
    columns: int
    output_step: int


QUANTIZE_ROWS = Family(
    "quantizing.quantize_rows",
    QuantizeRows,
    lambda target: combinations(("symmetric", "asymmetric"), sorted({nibble_source(target), "i16"}), (1, 4)),
)


class Extremes(NamedTuple):
    """The least and the greatest of each row and zero."""

    source: int
    output: int
    rows: int
    columns: int


EXTREMES = Family("quantizing.extremes", Extremes)


class QuantizeImage(NamedTuple):
    """Some rows of one padded image. The counts across are of values, not pixels."""

    source: int
    height: int
    top: int
    """The source row of the output's first. It is negative in the padding."""
    output: int
    output_rows: int
    header: int
    before: int
    columns: int
    after: int


QUANTIZE_IMAGE = Family(
    "quantizing.quantize_image",
    QuantizeImage,
    lambda target: combinations(sorted({"u8", "i16", target.byte_source})),
)
