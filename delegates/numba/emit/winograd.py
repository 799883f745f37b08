"""Winograd's transforms of images. A row is a row of blocks of one image."""

from __future__ import annotations

import numpy as np

from lite.compiler.ops.layers import Axis, Convolution, requantization_scales
from lite.compiler.values import Value
from lite.delegates.numba.calls.winograd import TRANSFORM, Transform
from lite.delegates.numba.emit.layer import by_image, source_rows
from lite.delegates.numba.emit.primitive import Extent, Primitive, emits
from lite.delegates.numba.emit.quantizing import header_of, headers_read
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.ops import WinogradInput, WinogradOutput
from lite.delegates.numba.target import Target
from lite.schema import Array


class _TileRows(Primitive):
    op: WinogradInput | WinogradOutput

    def __init__(self, op: WinogradInput | WinogradOutput, target: Target) -> None:
        tiles = op.output if isinstance(op, WinogradInput) else op.source
        self._image_rows, self._block_height = (
            tiles.shape[1] // op.dilation[0],
            op.tile.height * op.dilation[0],
        )
        super().__init__(
            op, tiles.shape[0] * self._image_rows, 5 * max(op.source.size, op.output.size) / target.lanes
        )

    def _arguments(
        self, code: Emitter, image: Value, tiles: Value, number: int, first: int, end: int
    ) -> Transform:
        _, height, width, channels = image.shape
        dilation_y, dilation_x = self.op.dilation
        return Transform(
            image=code.address(image) + number * height * width * channels * image.itemsize,
            height=height,
            width=width,
            channels=channels,
            top=first * self._block_height,
            left=0,
            tiles=code.address(tiles) + (number * self._image_rows + first) * (tiles.nbytes // self.rows),
            block_rows=end - first,
            block_columns=tiles.shape[2] // dilation_x,
            dilation_y=dilation_y,
            dilation_x=dilation_x,
            spare=0,
        )


@emits(WinogradInput)
class InputRows(_TileRows):
    op: WinogradInput

    def reads(self, start: int, stop: int) -> list[Extent]:
        _, height, width, channels = self.op.source.shape
        axis = Axis(self.op.tile.points[0] * self.op.dilation[0], self._block_height, before=self.op.top)
        first, end = source_rows(axis, height, self._image_rows, start, stop)
        row_bytes = width * channels * self.op.source.itemsize
        return [(first * row_bytes, end * row_bytes)]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        source = self.op.source
        nbytes, fill = source.shape[3] * source.itemsize, source.zero_point
        zeros = code.table(("bytes", nbytes, fill), lambda: np.full(nbytes, fill, np.uint8))
        for span in by_image(start, stop, self._image_rows):
            arguments = self._arguments(code, self.op.source, self.output, *span)
            arguments = arguments._replace(top=arguments.top - self.op.top, left=-self.op.left, spare=zeros)
            code.call(TRANSFORM, ("input", source.kind, *self.op.tile), arguments)


@emits(WinogradOutput)
class OutputRows(_TileRows):
    op: WinogradOutput

    def row_start(self, row: int) -> int:
        (image, block), (_, height, width, channels) = (
            divmod(row, self._image_rows),
            self.output.shape,
        )
        return (image * height + block * self._block_height) * width * channels * self.output.itemsize

    def rows_covering(self, begin: int, end: int) -> Extent:
        _, height, width, channels = self.output.shape

        def row_of(byte: int) -> int:
            image, y = divmod(byte // (width * channels * self.output.itemsize), height)
            return image * self._image_rows + y // self._block_height

        return row_of(begin), row_of(end - 1) + 1

    def reads(self, start: int, stop: int) -> list[Extent]:
        products, ranges = super().reads(start, stop)[0], self.op.ranges
        return [products, headers_read(ranges, start, stop, self.rows)] if ranges else [products]

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        ranges = self.op.ranges
        variant = ("dequantized" if ranges else "output", self.op.layer.source.kind, *self.op.tile)
        channels, (low, high) = self.output.shape[3], self.op.layer.epilogue.bounds
        biases = code.noted_table(self.op, "channels", lambda: _channel_table(self.op.layer))
        for span in by_image(start, stop, self._image_rows):
            arguments = self._arguments(code, self.output, self.op.source, *span)
            arguments = arguments._replace(
                spare=code.workspace(4 * channels),
                bias=biases,
                header=header_of(code, ranges, span[0]) if ranges else 0,
                low=low,
                high=high,
                zero_point=self.output.zero_point,
            )
            code.call(TRANSFORM, variant, arguments)


def _channel_table(layer: Convolution) -> Array:
    weights = layer.weights
    bias = np.zeros(weights.shape[0], np.float32) if layer.epilogue.bias is None else layer.epilogue.bias
    if weights.scales is None:
        return bias
    sums = weights.load().sum((1, 2, 3), np.int64)
    weights.release()
    if layer.on_the_fly:
        floats = np.array(np.broadcast_arrays(bias, weights.scales, sums), np.float32)
        return np.vstack([(128 * sums).astype(np.int32), floats.view(np.int32)])
    bias = bias + (128 - layer.source.zero_point) * sums
    scales = requantization_scales(layer.source, weights.scales, layer.output)
    return np.stack([bias.astype(np.int32), scales.astype(np.float32).view(np.int32)])
