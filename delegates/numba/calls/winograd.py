"""Winograd's transforms of images. The products between them are a `Matmul`."""

from __future__ import annotations

from typing import NamedTuple

from lite.delegates.numba.calls.declaration import IMAGE_KINDS, Family, Variant, combinations
from lite.delegates.numba.target import Target


class Transform(NamedTuple):
    """Between some rows of an image's Winograd tiles and their [tile, point, channel] transforms."""

    image: int
    height: int
    width: int
    channels: int
    top: int
    left: int
    tiles: int
    block_rows: int
    block_columns: int
    dilation_y: int
    dilation_x: int
    """A block has so many interleaved tiles."""
    spare: int
    """One pixel: zeros to read in the padding, or a place to write what falls outside the image."""
    bias: int = 0
    """For bytes, integers that the scales follow. For dynamic range, the table of a `Matmul` follows them."""
    header: int = 0
    """For dynamic range: the image's scale and zero point."""
    low: float = 0.0
    high: float = 0.0
    zero_point: float = 0.0


class WinogradTile(NamedTuple):
    """The pixels of the output that are worked out together. A side of 1 leaves that axis as it is."""

    height: int
    width: int
    taps: int
    """Of the window, along the other axes."""

    @property
    def points(self) -> tuple[int, int]:
        """Along each axis."""
        down, across = (side + (self.taps - 1) * (side > 1) for side in (self.height, self.width))
        return down, across


_SQUARES = [WinogradTile(4, 4, 3), WinogradTile(2, 2, 3)]
_LINES = [WinogradTile(1, 4, 3), WinogradTile(4, 1, 3), WinogradTile(1, 2, 5), WinogradTile(2, 1, 5)]
WINOGRAD_TILES = {"f32": [*_SQUARES, WinogradTile(2, 2, 5), *_LINES], "u8": _SQUARES}
"""By the kind of the image, best first."""


class WinogradForm(NamedTuple):
    points: tuple[float, ...] = ()
    """Of six: two, that go with their negatives, zero and infinity."""
    gain: int = 1
    """Along each axis, the filters are multiplied by this to stay whole."""
    last_gain: int = 1
    """What of the gain at infinity is left to the output transform, for the filters to fit 16 bits."""


WINOGRAD_FORMS = {
    ("f32", 4): WinogradForm(),
    ("f32", 6): WinogradForm((0.75, 1.5)),  # they round less than the usual 1 and 2
    ("u8", 4): WinogradForm(gain=2),
    ("u8", 6): WinogradForm((1, 2), gain=24, last_gain=4),
}
"""By the kind of the image and the points along an axis."""


def winograd_kinds(target: Target) -> tuple[str, ...]:
    """Transformed bytes need 16 bits, so they would lose a dot product of bytes."""
    return ("f32",) if target.byte_dot else IMAGE_KINDS


def _transforms(target: Target) -> list[Variant]:
    """The direction, the kind of the layer's source, and the tile."""
    directions = {"f32": ("input", "output"), "u8": ("input", "output", "dequantized")}
    return [
        variant
        for kind in winograd_kinds(target)
        for variant in combinations(directions[kind], [kind], WINOGRAD_TILES[kind])
    ]


TRANSFORM = Family("winograd.transform", Transform, _transforms)
