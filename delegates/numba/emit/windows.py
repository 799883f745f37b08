"""Windows over each channel on its own: depthwise convolution and pooling."""

from __future__ import annotations

import functools

import numpy as np

from lite.compiler.ops.layers import (
    AWAY_FROM_TIES,
    Axis,
    ChannelWindow,
    Depthwise,
    Pool,
    requantization_scales,
)
from lite.compiler.values import ceil_div
from lite.delegates.numba.calls.declaration import Variant
from lite.delegates.numba.calls.images import (
    DOT_DEPTH,
    SHARING_WINDOWS,
    TILE_PIXELS,
    WINDOW,
    WINDOW_TABLE_BYTES,
    WINDOW_VARYING,
    Window,
)
from lite.delegates.numba.constants import Packed, shared
from lite.delegates.numba.emit.layer import LayerRows, by_image
from lite.delegates.numba.emit.primitive import emits
from lite.delegates.numba.emitter import Emitter, Pattern
from lite.delegates.numba.target import Target
from lite.schema import Array

_DTYPES = {"f32": np.float32, "u8": np.uint8, "i16": np.int16}


class _WindowRows(LayerRows):
    op: ChannelWindow

    def __init__(self, op: ChannelWindow, target: Target) -> None:
        images, height, width, channels = op.output.shape
        vectors = images * height * width * ceil_div(channels, target.lanes)
        super().__init__(
            op, images * height, vectors * (op.vertical.size * op.horizontal.size + 4) * target.lanes / 16
        )
        self._is_column = op.source.shape[2] == width == op.horizontal.size == 1 and not op.horizontal.before
        """An image of one column is laid out like one of one row, which fills the tiles better."""
        self._down, self._across = (Axis(), op.vertical) if self._is_column else (op.vertical, op.horizontal)
        self._source_row_bytes = op.source.shape[2] * channels * op.source.itemsize
        self._kind, self._channels = op.source.kind, channels
        """As the kernel sees them."""
        self._prepared: tuple[str, float, int, int] | None = None
        self._patterns: dict[int, Pattern] = {}

    def _sharing(self) -> tuple[int, int]:
        """The kernel's `taps` and `stride`."""
        return 1, 1

    def _constants(self, code: Emitter) -> tuple[str, float, int, int]:
        """The operation, the value of the padding, and the address and the step of the weights."""
        raise NotImplementedError

    def emit(self, code: Emitter, start: int, stop: int) -> None:
        if self._prepared is None:
            self._prepared = self._constants(code)
        op, (operation, _, weights, _) = self.op, self._prepared
        (_, height, width, _), (_, output_height, output_width, _) = op.source.shape, op.output.shape
        sources, outputs = code.address(op.source), code.address(op.output)
        for image, first, end in by_image(start, stop, output_height):
            source = sources + image * height * self._source_row_bytes
            output = outputs + (image * output_height + first) * self.row_bytes
            position = first * op.vertical.stride - op.vertical.before
            factors = weights + 4 * first * output_width if operation == "sum" else weights
            if self._is_column:
                pattern = self._pattern(code, end - first)
                code.calls += pattern.encoded(source, 1, height, 0, position, factors, output, 1, end - first)
            else:
                pattern, left = self._pattern(code, output_width), -op.horizontal.before
                code.calls += pattern.encoded(
                    source, height, width, position, left, factors, output, end - first, output_width
                )

    def _pattern(self, code: Emitter, columns: int) -> Pattern:
        """For rows of so many pixels."""
        if columns in self._patterns:
            return self._patterns[columns]
        assert self._prepared is not None
        op, (operation, fill, _, step) = self.op, self._prepared
        if op.is_exact:
            variant: Variant = (operation, "f64", min(TILE_PIXELS), 1, 1)
        else:
            variant = code.any_of(WINDOW, _variants(operation, self._kind, columns, self._sharing()))
        down, across = self._down, self._across
        channels, dtype = op.source.shape[3], _DTYPES[op.source.kind]
        padding = code.noted_table(op, f"padding {channels}", lambda: np.full(channels, fill, dtype))
        table = code.workspace(2 * WINDOW_TABLE_BYTES * (down.size * across.size + DOT_DEPTH))
        key = (variant, down[:3], across[:3], channels)
        if key not in op.notes:
            arguments = Window(
                channels=self._channels,
                window_height=down.size,
                window_width=across.size,
                stride_y=down.stride,
                stride_x=across.stride,
                dilation_y=down.dilation,
                dilation_x=across.dilation,
                padding=padding,
                table=table,
                weights_step=step,
                activation=op.epilogue.activation,
                low=op.epilogue.bounds[0],
                high=op.epilogue.bounds[1],
                zero_point={"sum": fill, "max": 0}.get(operation, op.output.zero_point),
            )
            op.notes[key] = code.pattern(WINDOW, variant, arguments, WINDOW_VARYING)
        pattern: Pattern = self._patterns.setdefault(columns, op.notes[key])
        return pattern


@functools.lru_cache(1024)
def _variants(operation: str, kind: str, columns: int, sharing: tuple[int, int]) -> list[Variant]:
    """Best first: the tile that wastes least at the end of a row."""
    widths = sorted(TILE_PIXELS, key=lambda count: ceil_div(columns, count) * (count + 2))
    return [(operation, kind, pixels, *sharing) for pixels in widths]


@emits(Depthwise)
class DepthwiseRows(_WindowRows):
    """Without a dot product, integers are multiplied as floats: exact, and quicker than in 32 bits."""

    op: Depthwise

    def __init__(self, op: Depthwise, target: Target) -> None:
        super().__init__(op, target)
        self._uses_dot = target.byte_dot == op.source.kind == "u8" and op.weights.fits_bytes
        self.cycles *= 0.6 if self._uses_dot else 1

    def _constants(self, code: Emitter) -> tuple[str, float, int, int]:
        notes, key = self.op.notes, ("blocks", self._sharing())
        if key not in notes:
            notes[key] = self._blocks(code.target.lanes, self._uses_dot)
        operation = "dot" if self._uses_dot else "convolve"
        return operation, self.op.source.zero_point, code.keep(notes[key]), notes[key].array.strides[0]

    def _sharing(self) -> tuple[int, int]:
        return (1, 1) if self.op.is_exact else _best_sharing(*self._across[:3])

    def _blocks(self, lanes: int, uses_dot: bool) -> Packed:
        """For each vector of channels: the bias, the scales or slopes, then the taps."""
        epilogue, channels, zero_point = self.op.epilogue, self.op.weights.shape[2], self.op.source.zero_point
        bias = np.zeros(channels) if epilogue.bias is None else epilogue.bias
        factors = np.zeros(channels) if epilogue.slopes is None else epilogue.slopes
        if self.op.is_exact:
            bias, factors = _in_two_floats(bias)
        elif self.op.weights.scales is not None:
            factors = requantization_scales(self.op.source, self.op.weights.scales, self.output)
        taps, width = self._sharing()[0], self._across.size

        def pack() -> Packed:
            weights = self.op.weights.load().reshape(-1, width, channels)
            first = bias - zero_point * weights.sum((0, 1), np.int64) if zero_point else bias
            weights = _in_groups(weights, taps)
            if self.op.source.kind == "i16":
                cells = self._down.size * width
                words = [*_wide_header(first, factors, cells), *weights.astype(np.int32)]
            else:
                words = [first.astype(np.int32 if uses_dot else np.float32), factors.astype(np.float32)]
                words.extend(_dot_words(weights, taps) if uses_dot else weights.astype(np.float32))
            rows = np.pad([row.view(np.int32) for row in words], ((0, 0), (0, -channels % lanes)))
            return Packed.copy_of(rows.reshape(len(rows), -1, lanes).swapaxes(0, 1))

        layout = (lanes, taps, width, uses_dot, self.op.source.kind)
        return shared(self.op.weights.key, (*layout, bias.tobytes(), factors.tobytes(), zero_point), pack)


@functools.lru_cache(1024)
def _best_sharing(size: int, stride: int, dilation: int) -> tuple[int, int]:
    fitting = [
        (taps, step) for taps, step in SHARING_WINDOWS if (step, 1) == (stride, dilation) and taps <= size
    ]
    return min(fitting, key=lambda sharing: ceil_div(size, sharing[0]) * (sharing[0] + 1), default=(1, 1))


def _in_groups(weights: Array, taps: int) -> Array:
    """From [row, tap, channel] to the order of the table. A tap that two groups hold must count once."""
    width, twice = weights.shape[1], -weights.shape[1] % taps
    grouped = np.concatenate([weights[:, : width + twice - taps], weights[:, width - taps :]], 1)
    if twice and grouped.dtype.kind == "f":  # in halves, since 0 would turn an infinity into NaN
        grouped[:, width - taps : width - taps + 2 * twice] /= 2
    else:
        grouped[:, width - taps : width - taps + twice] = 0
    return grouped.reshape(-1, weights.shape[2])


def _in_two_floats(integers: Array) -> tuple[Array, Array]:
    """Float32 numbers that add up to integers of up to 48 bits."""
    high = integers.astype(np.float32)
    return high, (integers - high.astype(np.float64)).astype(np.float32)


def _wide_header(bias: Array, scales: Array, taps: int) -> list[Array]:
    """The sum takes what of the bias fits 32 bits. It cannot cancel the rest, so floats will do for that."""
    room = 2**31 - 1 - taps * 2**22
    within = bias.clip(-room, room)
    return [within.astype(np.int32), *np.array([scales, bias - within], np.float32)]


def _dot_words(weights: Array, taps: int) -> Array:
    """From [table row and tap, channel] to a word of `DOT_DEPTH` table rows' weights for each."""
    channels = weights.shape[1]
    rows = weights.astype(np.int8).reshape(-1, taps, channels)
    groups = np.pad(rows, ((0, -len(rows) % DOT_DEPTH), (0, 0), (0, 0))).reshape(
        -1, DOT_DEPTH, taps, channels
    )
    words = np.pad(np.moveaxis(groups, 1, 3), ((0, 0), (0, 0), (0, 0), (0, 4 - DOT_DEPTH)))
    return np.ascontiguousarray(words).view(np.int32).reshape(-1, channels)


@emits(Pool)
class PoolRows(_WindowRows):
    op: Pool

    def __init__(self, op: Pool, target: Target) -> None:
        super().__init__(op, target)
        words, odd_bytes = divmod(self._channels, 4)
        if not (op.is_average or odd_bytes) and self._kind == "u8" and self._channels > target.lanes:
            self.cycles *= ceil_div(words, target.lanes) / ceil_div(self._channels, target.lanes)
            self._kind, self._channels = "words", words

    def _constants(self, code: Emitter) -> tuple[str, float, int, int]:
        if self.op.is_average:
            return "sum", self.op.centre, code.table(self, self._shares), 0
        lowest = -np.inf if self.op.source.kind == "f32" else 0
        return "max", lowest if self.op.fill is None else self.op.fill, 0, 0

    def _shares(self) -> Array:
        """For each output pixel, one over the number of its cells that are inside the image."""

        def inside(axis: Axis, inputs: int, outputs: int) -> Array:
            first = np.arange(outputs) * axis.stride - axis.before
            return np.asarray(np.minimum(first + axis.size, inputs) - np.maximum(first, 0))

        sides = zip(
            (self.op.vertical, self.op.horizontal),
            self.op.source.shape[1:3],
            self.output.shape[1:3],
            strict=True,
        )
        whole = 1 if self.op.source.kind == "f32" else AWAY_FROM_TIES
        return (whole / np.outer(*(inside(*side) for side in sides))).astype(np.float32)
