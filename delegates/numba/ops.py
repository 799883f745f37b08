"""The ops that only this back end has. Its passes bring them in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lite.compiler.ops.attention import Attention
from lite.compiler.ops.base import Unary
from lite.compiler.ops.layers import UNBOUNDED, Convolution, Depthwise
from lite.compiler.strides import Digits
from lite.compiler.values import KIND_BYTES, Value
from lite.delegates.numba.calls.declaration import Variant
from lite.delegates.numba.calls.quantizing import QUANTIZED_ROW_HEADER
from lite.delegates.numba.calls.winograd import WinogradTile
from lite.delegates.numba.target import Target
from lite.schema import Shape


@dataclass(eq=False, kw_only=True)
class RangedConvolution(Convolution):
    ranges: Value | None = None
    """If the source is what `QuantizeImage` left: that op's."""

    @property
    def inputs(self) -> Sequence[Value]:
        return [*super().inputs, *([self.ranges] if self.ranges else [])]


@dataclass(eq=False, kw_only=True)
class Product(RangedConvolution):
    """A convolution whose source is as the kernel wants it: padded, and of the right kind."""

    image_shape: Shape
    """Of that source. If that is rows that are quantized on the fly, `source` is what `QuantizeRows` left."""
    expects_zeros: bool = False
    """Whether many of the source's values are likely to be zero."""
    phases: int = 0
    """If not 0, the output is laid out for a planar `SlidingDepthwise` of this dilation."""

    @property
    def name(self) -> str:
        return "Convolution"

    @property
    def is_pointwise(self) -> bool:
        """Whether the pixels are the rows of a plain matrix."""
        is_single_tap = self.vertical[:2] == self.horizontal[:2] == (1, 1)
        return is_single_tap and self.image_shape[:3] == self.output.shape[:3]

    @property
    def joined_taps(self) -> int:
        """In NHWC the taps of one row of the window lie side by side, unless something skips channels."""
        return self.weights.shape[2] if self.groups == 1 and self.horizontal.dilation == 1 else 1


@dataclass(eq=False, kw_only=True)
class SlidingDepthwise(Depthwise):
    """A square one, for the kernel that slides along rows. Its source is in floats."""

    is_planar: bool
    """Whether each row of the source is [vector of channels, pixel, lane].

    With a dilation, the pixels are then sorted by their remainders, so that each *phase* is an undilated
    image. Those of a quantized layer are steps from the zero point, and it may store its bytes as "i16".
    """

    @property
    def name(self) -> str:
        return "Depthwise"


def sliding_variant(layer: Depthwise) -> Variant:
    """The kernel that the layer would need."""
    clamps = layer.output.kind != "f32" or layer.epilogue.bounds != UNBOUNDED
    ending = layer.epilogue.activation.name.lower()
    if clamps:
        ending = "clamp" if ending == "plain" else f"clamp, then {ending}"
    return layer.output.kind, ending, layer.horizontal.size, layer.horizontal.stride


def ranges_of(layer: Convolution) -> Value | None:
    return layer.ranges if isinstance(layer, RangedConvolution) else None


def source_kind(layer: Convolution, target: Target) -> str:
    """What the target's best instruction for these weights multiplies them with."""
    if layer.weights.scales is None:
        return "f32"
    return target.byte_source if layer.weights.fits_bytes and layer.output.kind != "i16" else "i16"


@dataclass(eq=False, kw_only=True)
class Shortened(Unary):
    """Floats rounded to bfloat16."""


@dataclass(eq=False, kw_only=True)
class PairRows(Unary):
    """From [matrix, row, column] integers to the words of a 16-bit product's weights, each from two rows.

    16-bit values are cut in halves, which doubles the rows again.
    """


@dataclass(eq=False, kw_only=True)
class QuantizeRows(Unary):
    """Each row of the output starts with its scale and zero point."""

    symmetry: str

    @staticmethod
    def of(rows: Value, depth: int, kind: str, symmetry: str, nodes: tuple[int, ...] = ()) -> QuantizeRows:
        """With room for `depth` values in each row."""
        output = Value.new((rows.shape[0], QUANTIZED_ROW_HEADER // KIND_BYTES[kind] + depth), kind)
        return QuantizeRows(source=rows, symmetry=symmetry, output=output, nodes=nodes)


@dataclass(eq=False, kw_only=True)
class Extremes(Unary):
    """For each row, the least and the greatest of its values and zero."""


@dataclass(eq=False, kw_only=True)
class QuantizeImage(Unary):
    """An NHWC batch, padded to the output's shape."""

    ranges: Value
    """A row for each image, which starts with its scale and zero point."""
    top: int
    left: int

    @property
    def inputs(self) -> Sequence[Value]:
        return [self.source, self.ranges]


@dataclass(eq=False, kw_only=True)
class VisibleRuns(Unary):
    """From a mask to [matrix, tile of queries, list]: the keys that any query of the tile can see."""

    starts: Digits
    rows: int
    length: int


@dataclass(eq=False, kw_only=True)
class StagedAttention(Attention):
    runs: Value | None
    """What `VisibleRuns` makes of the mask, which all layers share."""

    @property
    def name(self) -> str:
        return "Attention"

    @property
    def inputs(self) -> Sequence[Value]:
        return [*super().inputs, *([self.runs] if self.runs else [])]


def query_tile(target: Target) -> int:
    return target.panel_vectors * target.lanes


@dataclass(eq=False, kw_only=True)
class WinogradTransform(Unary):
    tile: WinogradTile
    dilation: tuple[int, int]
    """Between a tile's pixels. So many tiles, down and across, are interleaved in one block of the image."""


@dataclass(eq=False, kw_only=True)
class WinogradInput(WinogradTransform):
    """From an NHWC batch to [image, tile row, tile column, point and channel]."""

    top: int
    left: int
    """The padding in front."""


@dataclass(eq=False, kw_only=True)
class WinogradOutput(WinogradTransform):
    """Back to an NHWC batch, whose last row of blocks may be cut short."""

    layer: Convolution
    """The one that was transformed."""

    @property
    def ranges(self) -> Value | None:
        return ranges_of(self.layer)

    @property
    def inputs(self) -> Sequence[Value]:
        return [self.source, *([self.ranges] if self.ranges else [])]
