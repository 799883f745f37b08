"""Seeded random networks of the blocks that real ones are made of, at awkward sizes.

Weights are scaled so that values stay near 1, which lets quantization ranges be chosen blindly.
"""

import math

import numpy as np

from lite import GraphBuilder, Quantization
from support.cases import between, pick, random_array
from support.operators.layers import convolved_sides, random_activation, random_weights

SCHEMES = ("float32", "int8", "uint8", "hybrid")


class Net:
    """A graph of one scheme of types. Handles carry true shapes, so blocks can be put together freely."""

    def __init__(self, scheme="float32", seed=0):
        self.rng, self.scheme, self.graph, self.inputs = (
            np.random.default_rng(seed),
            scheme,
            GraphBuilder(),
            [],
        )
        self.is_quantized = scheme in ("int8", "uint8", "int16")
        self.kind = scheme if self.is_quantized else "float32"

    def build(self, *outputs):
        """The model and its inputs, in one tuple."""
        return (self.graph.build(*outputs), *self.inputs)

    def stored(self, scale, unsigned_zero_point):
        if self.kind == "int16":
            return Quantization(scale / (128 if unsigned_zero_point == 0 else 256), 0)
        shift = 128 * (self.kind == "int8")
        return Quantization(scale, unsigned_zero_point - shift) if self.is_quantized else None

    def new_range(self):
        return self.stored(self.rng.uniform(4, 8) / 256, between(self.rng, 90, 160))

    def input(self, *shape):
        self.inputs.append(random_array(self.rng, shape, self.kind))
        return self.graph.input(shape, self.kind, quantization=self.new_range())

    def constant(self, *shape):
        return self.graph.constant(random_array(self.rng, shape, self.kind), quantization=self.new_range())

    def same(self, operator, *operands, **options):
        """An operator whose output is quantized like its input."""
        return self.graph.add(operator, *operands, **options)

    def new(self, operator, *operands, **options):
        return self.graph.add(operator, *operands, quantization=self.new_range(), **options)

    def binary(self, operator, x, y, **options):
        return self.new(
            operator,
            x,
            y,
            shape=np.broadcast_shapes(x.shape, np.shape(y) if isinstance(y, float) else y.shape),
            **options,
        )

    def weights(self, x, shape, axis=0):
        """The weights and the bias."""
        gain, bias = math.sqrt(3 * shape[axis] / math.prod(shape)), random_array(self.rng, [shape[axis]]) / 4
        kind = "int8" if self.scheme in ("hybrid", "int16") else self.scheme
        weights = random_weights(self.rng, shape, kind, axis, axis == 3 or None)
        if self.scheme == "float32":
            return weights.array * np.float32(gain), bias
        scales = weights.quantization.scales * gain
        zero_point = weights.quantization.zero_point and pick(self.rng, 128, between(self.rng, 120, 136))
        stored = self.graph.constant(weights.array, quantization=Quantization(scales, zero_point, axis))
        if not self.is_quantized:
            return stored, bias
        scales = scales * x.definition.quantization.scale
        bias = (bias / scales).astype(np.int64 if self.kind == "int16" else np.int32)
        return stored, self.graph.constant(bias, quantization=Quantization(scales))

    def conv(
        self, x, channels=None, size=1, stride=1, dilation=1, padding="SAME", groups=1, activation="NONE"
    ):
        """Depthwise if no channels are given. Sizes, strides and dilations are one number or two."""
        sizes, strides, dilations = (np.broadcast_to(n, 2).tolist() for n in (size, stride, dilation))
        options = {"padding": padding, "fused_activation_function": activation}
        for axis, name in enumerate("hw"):
            options |= {f"stride_{name}": strides[axis], f"dilation_{name}_factor": dilations[axis]}
        shape = (x.shape[0], *convolved_sides(options, sizes, x.shape[1:3]), channels or x.shape[3])
        if channels:
            weights = self.weights(x, (channels, *sizes, x.shape[3] // groups))
            return self.new("CONV_2D", x, *weights, shape=shape, **options)
        weights = self.weights(x, (1, *sizes, x.shape[3]), 3)
        return self.new("DEPTHWISE_CONV_2D", x, *weights, shape=shape, depth_multiplier=1, **options)

    def dense(self, x, units, **options):
        weights, shape = self.weights(x, (units, x.shape[-1])), (*x.shape[:-1], units)
        return self.new("FULLY_CONNECTED", x, *weights, shape=shape, keep_num_dims=True, **options)

    def pool(self, operator, x, size, stride=1, padding="VALID", activation="NONE"):
        options = {"padding": padding, "stride_h": stride, "stride_w": stride}
        options["fused_activation_function"] = activation
        shape = (x.shape[0], *convolved_sides(options, (size, size), x.shape[1:3]), x.shape[3])
        return self.same(operator, x, shape=shape, filter_height=size, filter_width=size, **options)

    def pad(self, x, amounts, *value):
        shape = [side + sum(pair) for side, pair in zip(x.shape, amounts, strict=True)]
        return self.same("PADV2" if value else "PAD", x, amounts, *value, shape=shape)

    def reshape(self, x, *shape):
        return self.same("RESHAPE", x, list(shape), shape=shape)

    def transpose(self, x, *order):
        return self.same("TRANSPOSE", x, list(order), shape=[x.shape[axis] for axis in order])

    def mean(self, x, *axes):
        shape = [1 if axis in np.mod(axes, len(x.shape)) else side for axis, side in enumerate(x.shape)]
        return self.new("MEAN", x, list(axes), keep_dims=True, shape=shape)

    def unit(self, operator, x, **options):
        """LOGISTIC or SOFTMAX."""
        return self.graph.add(operator, x, quantization=self.stored(1 / 256, 0), **options)

    def channels(self):
        ranges = [(1, 9), (10, 70), (10, 140)]
        return pick(self.rng, *(between(self.rng, *span) for span in ranges), 8 * between(self.rng, 2, 6))


def _spelt_as_keras(net, x, epsilon, gain, offset):
    mean = net.mean(x, -1)
    variance = net.mean(net.binary("SQUARED_DIFFERENCE", x, mean), -1)
    factor = net.binary("MUL", net.same("RSQRT", net.binary("ADD", variance, epsilon)), gain)
    shift = net.binary("SUB", offset, net.binary("MUL", mean, factor))
    return net.binary("ADD", net.binary("MUL", x, factor), shift)


def _spelt_as_torch(net, x, epsilon, gain, offset):
    centred = net.binary("SUB", x, net.mean(x, -1))
    variance = net.mean(net.binary("MUL", centred, centred), -1)
    standard = net.binary("MUL", centred, net.same("RSQRT", net.binary("ADD", variance, epsilon)))
    return net.binary("ADD", net.binary("MUL", standard, gain), offset)


def _spelt_as_the_paper(net, x, epsilon, gain, offset):
    centred = net.binary("SUB", x, net.mean(x, -1))
    deviation = net.same("SQRT", net.binary("ADD", net.mean(net.same("SQUARE", centred), -1), epsilon))
    return net.binary("ADD", offset, net.binary("MUL", gain, net.binary("DIV", centred, deviation)))


NORM_SPELLINGS = (_spelt_as_keras, _spelt_as_torch, _spelt_as_the_paper)


# Blocks, each from one batch of images to another.


def _convolution(net, x):
    rng = net.rng
    groups = pick(
        rng, 1, 1, *(n for n in (2, 3, 4, x.shape[3]) if x.shape[3] % n == 0 and net.scheme != "hybrid")
    )
    size = pick(rng, 1, 3, 5, (between(rng, 1, 4), between(rng, 1, 5)))
    stride, dilation = (pick(rng, 1, 1, 2, (between(rng, 1, 3), between(rng, 1, 3))) for _ in range(2))
    fits = all(np.less(np.multiply(np.subtract(size, 1), dilation), x.shape[1:3]))
    channels = pick(rng, None, groups * -(-net.channels() // groups))
    padding = pick(rng, "SAME", "VALID") if fits else "SAME"
    return net.conv(x, channels, size, stride, dilation, padding, groups, random_activation(rng))


def _activation(net, x):
    operator = pick(net.rng, "RELU", "RELU6", "HARD_SWISH", "LEAKY_RELU", "PRELU", "swish", "bias", "GELU")
    if operator == "swish" or (operator, net.kind) == ("HARD_SWISH", "int16"):  # which TFLite lacks
        return net.binary("MUL", x, net.unit("LOGISTIC", x))
    if operator in ("PRELU", "bias"):
        return net.binary(operator.replace("bias", "ADD"), x, net.constant(x.shape[3]))
    return net.new(operator, x, **({"alpha": 0.2} if operator == "LEAKY_RELU" else {}))


def _inverted_residual(net, x):
    rng = net.rng
    wide = _activation(net, net.conv(x, net.channels()))
    wide = _activation(net, net.conv(wide, size=pick(rng, 3, 5), stride=pick(rng, 1, 1, 2)))
    y = net.conv(pick(rng, _squeeze_excite, lambda _, x: x)(net, wide), x.shape[3])
    if y.shape != x.shape:
        return y
    return net.binary("ADD", *pick(rng, (x, y), (y, x)), fused_activation_function=random_activation(rng))


def _squeeze_excite(net, x):
    squeezed = net.conv(net.mean(x, 1, 2), between(net.rng, 1, 9), activation="RELU")
    return net.binary("MUL", x, net.unit("LOGISTIC", net.conv(squeezed, x.shape[3])))


def _padded_window(net, x):
    rng = net.rng
    amounts = [[between(rng, 0, 3), between(rng, 0, 3)] for _ in range(2)]
    padded = net.pad(x, [[0, 0], *amounts, [0, pick(rng, 0, 0, 0, 3)]])
    size, stride = min(pick(rng, 1, 2, 3, 3), *padded.shape[1:3]), pick(rng, 1, 1, 2)
    operator = pick(rng, "MAX_POOL_2D", "AVERAGE_POOL_2D", None, None, None)
    padding = pick(rng, "VALID", "VALID", "SAME")
    if operator:
        return net.pool(operator, padded, size, stride, padding)
    return net.conv(padded, pick(rng, None, net.channels()), size, stride, padding=padding)


def _branches(net, x):
    """Concatenation, and then a slice, since those are what is read from the middle of a buffer."""
    rng, axis = net.rng, between(net.rng, 0, 3)
    pooled = net.pool(pick(rng, "MAX_POOL_2D", "AVERAGE_POOL_2D"), x, 3, padding="SAME")
    parts, shape = [x, pooled, x][: between(rng, 2, 3)], list(x.shape)
    shape[axis] *= len(parts)
    whole = net.same("CONCATENATION", *parts, axis=axis, shape=shape)
    begin = [between(rng, 0, side // 2) * (rng.random() < 0.4) for side in shape]
    shape = [min(side - first, 2 * own + 1) for side, first, own in zip(shape, begin, x.shape, strict=True)]
    return net.same("SLICE", whole, begin, shape, shape=shape)


def _winograd_sized(net, x):
    rng = net.rng
    y = x = net.conv(x, pick(rng, 32, 48))
    for _ in range(between(rng, 1, 2)):
        padding = pick(rng, "SAME", "SAME", "VALID") if min(y.shape[1:3]) > 2 else "SAME"
        y = net.conv(y, pick(rng, 32, x.shape[3]), 3, padding=padding, activation=random_activation(rng))
    return net.binary("ADD", x, y) if x.shape == y.shape else _activation(net, y)


def _enlarged(net, x):
    rng, (batch, height, width, channels) = net.rng, x.shape
    if rng.random() < 0.4 and height * width < 60:
        shape, size = (batch, 2 * height, 2 * width, net.channels()), between(rng, 2, 6)
        weights, bias = net.weights(x, (shape[3], size, size, channels))
        options = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
        return net.new("TRANSPOSE_CONV", list(shape), weights, x, bias, shape=shape, **options)
    sides, mode = [between(rng, 1, 17) for _ in range(2)], pick(rng, "align_corners", "half_pixel_centers")
    operator = pick(rng, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    return net.same(operator, x, sides, shape=(batch, *sides, channels), **{mode: rng.random() < 0.7})


def _shuffled(net, x):
    order = pick(net.rng, (0, 2, 1, 3), (0, 2, 1, 3), (0, 3, 2, 1) if x.shape[3] < 24 else (0, 1, 2, 3))
    y = net.transpose(x, *order)
    return net.same("REVERSE_V2", y, [between(net.rng, 0, 3)]) if net.rng.random() < 0.5 else y


def _attention(net, x):
    rng, (batch, height, width, channels) = net.rng, x.shape
    if net.scheme == "uint8" or height * width > 150:
        return net.dense(x, net.channels())
    heads, depth, tokens = (
        between(rng, 1, 3),
        between(rng, 1, 20),
        net.reshape(x, batch, height * width, channels),
    )
    source = tokens if net.is_quantized else _layer_norm(net, tokens)
    query, key, value = (
        net.transpose(
            net.reshape(
                net.dense(source, heads * depth, asymmetric_quantize_inputs=rng.random() < 0.5),
                *(batch, height * width, heads, depth),
            ),
            *(0, 2, 1, 3),
        )
        for _ in range(3)
    )
    scores = net.new("BATCH_MATMUL", query, key, adj_y=True, shape=(*query.shape[:3], height * width))
    scores = scores if net.is_quantized else net.binary("MUL", scores, depth**-0.5)
    # Without a softmax, the two products stay ops of their own.
    shares = net.unit("SOFTMAX", scores, beta=1.0) if heads > 1 else net.unit("LOGISTIC", scores)
    mixed = net.new("BATCH_MATMUL", shares, value, shape=query.shape)
    mixed = net.reshape(net.transpose(mixed, 0, 2, 1, 3), batch, height * width, heads * depth)
    return net.reshape(net.binary("ADD", tokens, net.dense(mixed, channels)), *x.shape)


def _layer_norm(net, x):
    if net.is_quantized:
        return net.binary("SUB", x, net.mean(x, -1))
    return pick(net.rng, *NORM_SPELLINGS)(net, x, 0.1, net.constant(x.shape[-1]), net.constant(x.shape[-1]))


def _broadcast(net, x):
    shape = [pick(net.rng, side, 1) for side in x.shape[between(net.rng, 0, 3) :]]
    other = pick(net.rng, net.input, net.constant)(*shape)
    return net.binary(pick(net.rng, "ADD", "SUB", "MUL"), *pick(net.rng, (x, other), (other, x)))


_BLOCKS = (
    *(_convolution, _convolution, _convolution, _activation, _inverted_residual, _inverted_residual),
    *(_squeeze_excite, _padded_window, _padded_window, _branches, _winograd_sized, _enlarged, _shuffled),
    *(_attention, _layer_norm, _broadcast),
)


def random_network(seed, scheme=None):
    """The model and its inputs. Unless a scheme is named, seeds take `SCHEMES` in turn."""
    net = Net(scheme or SCHEMES[seed % len(SCHEMES)], seed)
    rng = net.rng
    sides = [pick(rng, 1, between(rng, 2, 9), between(rng, 5, 20), between(rng, 5, 20)) for _ in range(2)]
    values = [net.input(pick(rng, 1, 1, 2, 3), *sides, net.channels())]
    for _ in range(between(rng, 1, 5)):
        values.append(pick(rng, *_BLOCKS)(net, values[-1]))
    outputs = [value for value in values[1:-1] if rng.random() < 0.2]
    return net.build(values[-1], *outputs)
