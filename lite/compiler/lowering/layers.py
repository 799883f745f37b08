"""Operators with weights: convolutions and matrix products."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from lite.compiler.expressions import Apply, Opcode, clamped
from lite.compiler.lowering.builder import (
    EIGHT_BIT,
    Builder,
    Unsupported,
    bounds_of,
    dequantized,
    float32_suffices,
    fresh,
    known,
    largest_steps,
    lowers,
    pin,
    quantized,
    require_real,
)
from lite.compiler.ops.elementwise import Elementwise
from lite.compiler.ops.layers import (
    UNBOUNDED,
    Axis,
    BatchMatmul,
    Convolution,
    Depthwise,
    Epilogue,
    IntegerMatmul,
    requantization_scales,
    why_outsize,
)
from lite.compiler.ops.movement import Copy
from lite.compiler.ops.whole import MatrixProduct, TransposedConvolution
from lite.compiler.values import Value, View, ceil_div
from lite.compiler.weights import Weights
from lite.core import Node, Tensor
from lite.kernels.convolution import filters_by_phase
from lite.kernels.fused import real_bounds
from lite.kernels.matrix_products import dense_rounding
from lite.kernels.mediapipe import transpose_bias_options
from lite.kernels.weighted import real_weights, round_in_float
from lite.kernels.windows import Window, windows
from lite.schema import Array, Shape, TensorType

_LARGEST_PRODUCT = 255 * 255
"""Of two bytes, each less its zero point."""
_MOST_WIDE_TAPS = 255
"""So many products of 16 bits and 8 fill half of 32 bits, which leaves room for a bias that cancels them."""


def axes_of(grid: tuple[Window, ...]) -> dict[str, Axis]:
    """A layer's `vertical` and `horizontal`."""
    axes = []
    for axis in grid:
        # Where they have no effect, they are dropped: fewer cases are left to handle.
        stride, dilation = axis.stride if axis.output > 1 else 1, axis.dilation if axis.size > 1 else 1
        axes.append(Axis(axis.size, stride, dilation, axis.before))
    return dict(zip(("vertical", "horizontal"), axes, strict=True))


def float_weights(tensor: Tensor) -> Weights:
    """For a float input."""
    pin(tensor)  # back ends pack weights once for all shapes
    quantization = None if tensor.type == TensorType.FLOAT32 else tensor.quantization

    def load() -> Array:
        return tensor.data if quantization is None else real_weights(tensor.data, quantization)

    key = tensor.constant_key and (tensor.constant_key, "float")
    return Weights(tensor.shape, load, key, release=tensor.release)


def integer_weights(tensor: Tensor, channels: int, *, is_hybrid: bool) -> Weights:
    assert tensor.quantization is not None
    pin(tensor)
    zero_point = tensor.quantization.zero_point
    # The first converters stored a hybrid operator's int8 weights in tensors that they marked as uint8.
    dtype = np.int8 if is_hybrid and not zero_point else tensor.dtype

    def load() -> Array:
        stored = tensor.data.view(dtype)
        return np.subtract(stored, zero_point, dtype=f"i{2 * stored.itemsize}") if zero_point else stored

    scales = np.broadcast_to(tensor.quantization.scales.reshape(-1), channels)
    has_16_bits = tensor.type == TensorType.INT16
    fits_bytes = not has_16_bits and zero_point == (128 if dtype == np.uint8 else 0)
    key = tensor.constant_key and (tensor.constant_key, np.dtype(dtype).name)
    return Weights(tensor.shape, load, key, scales, fits_bytes, has_16_bits, tensor.release)


def _largest_sum(x: Tensor, weights: Tensor, depth: int) -> int:
    is_shifted = weights.type == TensorType.INT16 and weights.quantization and weights.quantization.zero_point
    return depth * largest_steps(x) * largest_steps(weights) * (2 if is_shifted else 1)


def _summed(output: Tensor, largest_sum: float) -> Value:
    """Where an integer product puts its result: in 16 bits if 32 cannot hold the sums, even if it has 8."""
    if largest_sum >= 2**47:
        raise Unsupported("its sums may need more than 48 bits")
    value = fresh(output)
    return value if largest_sum < 2**31 else Value.new(value.shape, "i16", value.scale, value.zero_point)


def _in_fixed_point(x: Tensor, scales: Array, output: Tensor) -> Array:
    """Weights' scales, with 0 where TFLite's multiplier vanishes. Only sums beyond 32 bits can tell."""
    return np.where(requantization_scales(fresh(x), scales, fresh(output)) < 2**-32, 0, scales)


def _narrowed(builder: Builder, result: Value, output: Value) -> Value:
    return result if result.kind == output.kind else builder.compute(result.reshaped(*output.shape), output)


@dataclass
class _Weighted:
    """A node's operands as the native kernels multiply them: in integers if they can, else in floats."""

    builder: Builder
    source: Value
    weights: Weights
    epilogue: Epilogue
    output: Value
    multipliers: Array | None = None
    """For a depthwise layer summed in doubles: from each channel's sum to steps of the output."""

    @staticmethod
    def of(
        builder: Builder,
        x: Tensor,
        weights: Tensor,
        bias: Tensor | None,
        channels: int,
        *,
        is_depthwise: bool = False,
    ) -> _Weighted:
        output = builder.node.outputs[0]
        activation = builder.node.options.get("fused_activation_function", "NONE")
        require_real(x)
        require_real(output)
        if not weights.is_known:
            raise Unsupported(f"its weights, {weights}, are computed in the run")
        biases, depth = None if bias is None else known(bias).reshape(-1), weights.size // channels
        quantization = weights.quantization if weights.type != TensorType.FLOAT32 else None
        has_bytes = quantization is not None and weights.dtype.itemsize == 1 and not quantization.block_size
        if x.type == TensorType.FLOAT32:
            matrix = float_weights(weights)
            if has_bytes and depth * _LARGEST_PRODUCT < 2**31 and not is_depthwise:
                matrix = integer_weights(weights, channels, is_hybrid=True)
            epilogue = Epilogue(biases, real_bounds(activation))
            return _Weighted(builder, builder.value(x), matrix, epilogue, Value.new(output.shape))

        integers = integer_weights(weights, channels, is_hybrid=False)
        assert integers.scales is not None
        scales = integers.scales
        if x.type == TensorType.INT16 and not (
            builder.node.name == "FULLY_CONNECTED" and dense_rounding(weights) is round_in_float
        ):
            integers = dataclasses.replace(integers, scales=(scales := _in_fixed_point(x, scales, output)))
        multipliers = requantization_scales(fresh(x), scales, fresh(output))
        largest_sum = _largest_sum(x, weights, depth) + (0 if biases is None else abs(biases.astype(float)))
        sums, epilogue = _summed(output, np.max(largest_sum)), Epilogue(biases, bounds_of(activation, output))
        if x.type in EIGHT_BIT:  # depthwise kernels may add those up in float32
            suits_depthwise = sums.kind == "u8" and float32_suffices(largest_sum, depth, multipliers)
        else:
            suits_depthwise = integers.fits_bytes and depth <= _MOST_WIDE_TAPS
        if suits_depthwise or not is_depthwise:
            return _Weighted(builder, builder.unsigned(x), integers, epilogue, sums)
        source = builder.floats(x, in_steps=True)
        as_floats = integers.derived("floats", weights.shape, lambda w: w.astype(np.float32))
        as_floats = dataclasses.replace(as_floats, scales=None)
        return _Weighted(builder, source, as_floats, Epilogue(biases), Value.new(output.shape), multipliers)

    def convolve_depthwise(self, image: Shape, vertical: Axis, horizontal: Axis) -> Value:
        channels = self.weights.shape[3]
        is_pointwise = vertical == horizontal == Axis() and self.output.size == math.prod(image)
        if is_pointwise and self.source.kind == "f32" and self.multipliers is None:
            return self._scale_channels(image)
        depthwise = Depthwise(
            source=self.source.reshaped(*image),
            weights=self.weights.reshaped(*self.weights.shape[1:]),
            epilogue=self.epilogue,
            is_exact=self.multipliers is not None,
            output=self.output,
            vertical=vertical,
            horizontal=horizontal,
        )
        if result := self.builder.offer(depthwise):
            return result
        repeated = self.builder.broadcast(self.source.reshaped(*image, 1), (*image, channels // image[3]))
        return self.builder.add(
            dataclasses.replace(depthwise, source=repeated.reshaped(*image[:3], channels))
        )

    def _scale_channels(self, image: Shape) -> Value:
        """Some converters write a batch norm as a depthwise layer of one tap."""
        factors, bias = Value.of(self.weights.load().reshape(-1)), self.epilogue.bias
        result = Apply(Opcode.MULTIPLY, self.source.reshaped(*image), factors)
        result = result if bias is None else Apply(Opcode.ADD, result, Value.of(bias))
        if self.epilogue.bounds != UNBOUNDED:
            result = clamped(result, *self.epilogue.bounds)
        return self.builder.add(Elementwise(expression=result, output=self.output))

    def convolve(self, image: Shape, result: Shape, **geometry: Axis) -> Value:
        is_hybrid = self.source.kind == "f32" and self.weights.scales is not None
        convolution = Convolution(
            source=self.source.reshaped(*image),
            weights=self.weights,
            groups=int(image[3] // self.weights.shape[3]),  # pinned, since it decides how weights are packed
            # Whatever the options say: the whole range of a byte halves the error for inputs of one sign.
            on_the_fly="asymmetric" if is_hybrid else None,
            epilogue=self.epilogue,
            output=self.output.similar(*result),
            vertical=geometry.get("vertical", Axis()),
            horizontal=geometry.get("horizontal", Axis()),
        )
        return self.builder.add(convolution)

    def define(self, result: Value) -> None:
        node = self.builder.node
        tensor, output = node.outputs[0], fresh(node.outputs[0])
        if self.multipliers is not None:
            factors = Value.of(self.multipliers.astype(np.float32))
            steps = Apply(Opcode.MULTIPLY, result.reshaped(*output.shape), factors)
            bounds = bounds_of(node.options.get("fused_activation_function", "NONE"), tensor)
            result = self.builder.compute(quantized(steps, output, bounds, output.scale), output)
        self.builder.define(tensor, _narrowed(self.builder, result, output))


@lowers("CONV_2D")
def convolution(builder: Builder, node: Node) -> None:
    x, filters = node.inputs[:2]
    channels, height, width, depth = filters.shape
    is_depthwise = depth == 1 < x.shape[3]  # a group for each channel
    layer = _Weighted.of(builder, x, filters, node.operand(2), channels, is_depthwise=is_depthwise)
    axes = axes_of(windows(x.shape[1:3], (height, width), node.options))
    if is_depthwise:
        layer.weights = layer.weights.derived(
            "by tap", (1, height, width, channels), lambda w: w.swapaxes(0, 3)
        )
        layer.define(layer.convolve_depthwise(x.shape, **axes))
        return
    layer.define(layer.convolve(x.shape, node.outputs[0].shape, **axes))


@lowers("CONV_3D")
def volume_convolution(builder: Builder, node: Node) -> None:
    """The frames that a window spans become the channels of one image."""
    (x, filters), (batch, frames, *result) = node.inputs[:2], node.outputs[0].shape
    (_, _, height, width, depth), (taps, *sizes, _, channels) = x.shape, filters.shape
    grid = windows(x.shape[1:4], filters.shape[:3], node.options)
    if reason := why_outsize(*axes_of(grid[:2]).values()):  # the frames are copied once for each tap
        raise Unsupported(reason)
    layer, time = _Weighted.of(builder, x, filters, node.operand(2), channels), grid[0]
    source = layer.source.reshaped(batch, time.input, height * width, depth)
    if time.before or time.after:
        padded = source.similar(batch, time.before + time.input + time.after, height * width, depth)
        source = builder.add(
            Copy.padded(
                source, [(0, 0), (time.before, time.after), (0, 0), (0, 0)], source.zero_point, padded
            )
        )
    video, frame = source.size // batch, height * width * depth
    strides = (video, time.stride * frame * (frames > 1), depth, time.dilation * frame, 1)
    layer.source = builder.gathered(View(source, (batch, frames, height * width, taps, depth), strides))
    layer.weights = layer.weights.derived(
        "by filter", (channels, *sizes, taps * depth), lambda w: w.transpose(4, 1, 2, 0, 3)
    )
    images = (batch * frames, height, width, taps * depth)
    layer.define(layer.convolve(images, (batch * frames, *result), **axes_of(grid[1:])))


@lowers("DEPTHWISE_CONV_2D")
def depthwise_convolution(builder: Builder, node: Node) -> None:
    (x, filters), shape = node.inputs[:2], node.outputs[0].shape
    _, height, width, channels = filters.shape
    is_ordinary = x.shape[3] == 1 and channels > 1  # every filter reads the one channel
    is_depthwise = not is_ordinary or x.type == TensorType.FLOAT32  # which is never quantized on the fly
    layer = _Weighted.of(builder, x, filters, node.operand(2), channels, is_depthwise=is_depthwise)
    axes = axes_of(windows(x.shape[1:3], (height, width), node.options))
    if is_ordinary:
        layer.weights = layer.weights.derived(
            "by filter", (channels, height, width, 1), lambda w: w.swapaxes(0, 3)
        )
        layer.define(layer.convolve(x.shape, shape, **axes))
        return
    layer.define(layer.convolve_depthwise(x.shape, **axes))


@lowers("TRANSPOSE_CONV", "Convolution2DTransposeBias")
def transposed_convolution(builder: Builder, node: Node) -> None:
    """Each position within a stride is an ordinary convolution with some of the taps; all run as one."""
    if node.is_custom:
        (x, filters), bias, options = node.inputs[:2], node.operand(2), transpose_bias_options(node)
    else:
        (_, filters, x), bias, options = node.inputs[:3], node.operand(3), node.options
    (batch, *sides, _), (channels, _, _, depth) = node.outputs[0].shape, filters.shape
    grid = windows(sides, filters.shape[1:3], options)
    (stride_y, stride_x), taps = (
        (axis.stride for axis in grid),
        [ceil_div(axis.size, axis.stride) for axis in grid],
    )
    layer, phases = _Weighted.of(builder, x, filters, bias, channels), stride_y * stride_x
    at_once = TransposedConvolution(
        source=layer.source, grid=grid, weights=layer.weights, epilogue=layer.epilogue, output=layer.output
    )
    if builder.offer(at_once):
        layer.define(at_once.output)
        return
    if phases > max(64, filters.shape[1] * filters.shape[2]):
        raise Unsupported("its strides are too large")

    def repeated(per_channel: Array | None) -> Array | None:
        return None if per_channel is None else np.tile(per_channel, phases)

    weights = layer.weights.derived(
        ("phases", stride_y, stride_x), (phases * channels, *taps, depth), lambda w: filters_by_phase(w, grid)
    )
    layer.weights = dataclasses.replace(weights, scales=repeated(weights.scales))
    layer.epilogue = layer.epilogue._replace(bias=repeated(layer.epilogue.bias))
    rows, columns = (ceil_div(axis.before + axis.input, axis.stride) for axis in grid)
    vertical, horizontal = (Axis(count, before=count - 1) for count in taps)
    result = (batch, rows, columns, phases * channels)
    cells = layer.convolve(x.shape, result, vertical=vertical, horizontal=horizontal)
    image = builder.transposed(
        cells.reshaped(batch, rows, columns, stride_y, stride_x * channels), 0, 1, 3, 2, 4
    )
    whole = View.of(image.reshaped(batch, rows * stride_y, columns * stride_x, channels))
    crop = (slice(axis.before, axis.before + axis.input) for axis in grid)
    layer.define(builder.gathered(whole.sliced((slice(None), *crop))))


def _dense(layer: _Weighted, rows: int) -> None:
    units, depth = layer.weights.shape
    layer.weights = layer.weights.reshaped(units, 1, 1, depth)
    layer.define(layer.convolve((rows, 1, 1, depth), (rows, 1, 1, units)))


@lowers("FULLY_CONNECTED")
def fully_connected(builder: Builder, node: Node) -> None:
    (x, weights), bias, output = node.inputs[:2], node.operand(2), node.outputs[0]
    units = weights.shape[0]
    _dense(_Weighted.of(builder, x, weights, bias, units), output.size // units)


@lowers("BATCH_MATMUL")
def batch_matmul(builder: Builder, node: Node) -> None:
    (x, y), output, options = node.inputs, node.outputs[0], node.options
    *batches, rows, columns = output.shape
    depth = x.shape[-2 if options.adj_x else -1]

    def swapped(value: Value) -> Value:
        rank = len(value.shape)
        return builder.transposed(value, *range(rank - 2), rank - 1, rank - 2)

    transposed = (bool(options.adj_x), bool(options.adj_y))
    is_dense = y.is_known and y.size == depth * columns
    needs_copies = options.adj_x or (not is_dense and (options.adj_y or x.shape[:-2] != y.shape[:-2]))
    if x.type == y.type == TensorType.FLOAT32 and (needs_copies or (is_dense and y.rank > 2)):
        in_place = MatrixProduct(
            left=builder.value(x), right=builder.value(y), transposed=transposed, output=fresh(output)
        )
        if builder.offer(in_place):
            builder.define(output, in_place.output)
            return
    if is_dense:
        layer = _Weighted.of(builder, x, y, None, columns)
        layer.source = swapped(layer.source) if options.adj_x else layer.source
        if options.adj_y:
            layer.weights = layer.weights.reshaped(columns, depth)
        else:
            layer.weights = layer.weights.derived(
                "transposed", (columns, depth), lambda w: w.reshape(depth, -1).T
            )
        _dense(layer, output.size // columns)
        return
    for tensor in (x, y, output):
        require_real(tensor)
    # A float input is not quantized for several matrices of weights: those become floats instead.
    left, right = builder.value(x), builder.floats(y) if x.type == TensorType.FLOAT32 else builder.unsigned(y)
    if x.type in EIGHT_BIT:
        left = builder.compute(dequantized(left, left.scale), Value.new(left.shape, "i16"))
    left = builder.broadcast(swapped(left) if options.adj_x else left, (*batches, rows, depth))
    right, count = swapped(right) if options.adj_y else right, 1
    if right.size != depth * columns:
        right, count = builder.broadcast(right, (*batches, depth, columns)), math.prod(batches)
    height = output.size // (count * columns)
    left, right = left.reshaped(count, height, depth), right.reshaped(count, depth, columns)
    if x.type == TensorType.FLOAT32:
        product = BatchMatmul(left=left, right=right, output=Value.new((count, height, columns)))
        builder.define_real(output, builder.add(product))
        return
    scale = _in_fixed_point(x, np.array(right.scale), output)
    sums = IntegerMatmul(
        left=left,
        right=right,
        multiplier=float(requantization_scales(fresh(x), scale, fresh(output))),
        bounds=bounds_of("NONE", output),
        output=_summed(output, _largest_sum(x, y, depth)).reshaped(count, height, columns),
    )
    builder.define(output, _narrowed(builder, builder.add(sums), fresh(output)))
