"""Depthwise convolution, pooling and resizing."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import IMAGE_KINDS, Family, Variant, combinations
from lite.delegates.numba.target import Target


class Window(NamedTuple):
    """Depthwise convolution or pooling of some rows of one image."""

    source: int = 0
    height: int = 0
    width: int = 0
    top: int = 0
    """The source row of the first window's first tap. It and `left` are negative in the padding."""
    left: int = 0
    weights: int = 0
    """For a convolution, a block for each vector of channels. For an average, a factor for each pixel."""
    output: int = 0
    output_rows: int = 0
    output_width: int = 0
    channels: int = 0
    """From here on, nothing depends on the band or on the size of the images."""
    window_height: int = 0
    window_width: int = 0
    stride_y: int = 0
    stride_x: int = 0
    dilation_y: int = 0
    dilation_x: int = 0
    padding: int = 0
    """One pixel of the value that lies outside the image."""
    table: int = 0
    """Room for the addresses of two tiles' taps."""
    weights_step: int = 0
    activation: int = 0
    low: float = 0.0
    high: float = 0.0
    zero_point: float = 0.0


WINDOW_VARYING = Window._fields.index("channels")
WINDOW_TABLE_BYTES = 256
"""For each tap of a window."""
DOT_DEPTH = 3
"""The taps of a depthwise convolution that go into one dot product: a column of the usual window."""
SHARING_WINDOWS = ((3, 1), (3, 2), (5, 1), (5, 2))
"""The widths and strides for which a kernel shares loads between pixels. A wider window takes several."""
TILE_PIXELS = (8, 7, 4)


def _windows(target: Target) -> list[Variant]:
    """The operation, the kind ("f64" sums floats in doubles), a tile's pixels, then the shared window."""
    depthwise = [("convolve", "f32"), ("convolve", "u8"), ("convolve", "i16")]
    if target.byte_dot == "u8":
        depthwise.append(("dot", "u8"))
    return [
        *combinations(depthwise, TILE_PIXELS, [(1, 1), *SHARING_WINDOWS]),
        *combinations(("sum", "max"), IMAGE_KINDS, TILE_PIXELS, [(1, 1)]),
        *combinations([("max", "words")], TILE_PIXELS, [(1, 1)]),
        *combinations(("convolve", "sum"), [("f64", min(TILE_PIXELS), 1, 1)]),
    ]


WINDOW = Family("window.window", Window, _windows)


class Sliding(NamedTuple):
    """Depthwise convolution of some rows of one image. The fields are as in `Window`."""

    source: int = 0
    height: int = 0
    width: int = 0
    top: int = 0
    left: int = 0
    wrapping_row: int = 0
    """From this row of the source on, each lies `ring_rows` earlier."""
    ring_rows: int = 0
    output: int = 0
    output_rows: int = 0
    output_width: int = 0
    source_row_step: int = 0
    channel_step: int = 0
    """Times the first channel of a vector, it gives the offset of that in a row of the source."""
    output_row_step: int = 0
    zeros: int = 0
    """As long as one plane of a row."""
    channels: int = 0
    source_step: int = 0
    """From one pixel to the next, in a plane."""
    output_step: int = 0
    weights: int = 0
    """For each vector of channels: the bias, the scales, then the taps. The last two may overlap."""
    low: float = 0.0
    high: float = 0.0
    zero_point: float = 0.0


SLIDING_VARYING = Sliding._fields.index("channels")
SLIDING_VARIANTS = [
    *combinations(["f32"], ("plain", "clamp", "hard_swish"), (3, 5), (1, 2)),
    *combinations(("u8", "i16"), ["clamp"], (3, 5), (1, 2)),
    ("f32", "plain", 7, 1),
]
"""The output's kind, what is done to the sums, the side of the window and the stride."""
SLIDING = Family("sliding.sliding", Sliding, lambda _: SLIDING_VARIANTS)


class Neighbours(NamedTuple):
    """The offsets of the two source rows or columns between which one of the output lies."""

    below: int
    above: int
    fraction: float
    """The weight of `above`."""


class Resize(NamedTuple):
    """Bilinear. The tables hold the `Neighbours` of each output row or column."""

    source: int
    output: int
    row_table: int
    rows: int
    column_table: int
    columns: int
    source_columns: int
    blended: int
    """Room for a row of the source as floats, and a vector more. The columns' offsets lead into it."""
    channels: int
    centre: float
    """The byte that ties are rounded away from."""


RESIZE = Family("resize.resize", Resize, lambda _: combinations(IMAGE_KINDS))
