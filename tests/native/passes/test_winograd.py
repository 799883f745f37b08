from unittest import mock

import numpy as np
import pytest

from lite.delegates.numba import backend
from lite.delegates.numba.target import runnable_targets
from support.cases import assert_close, constant, quantized, random_array, single
from support.guards import guarded_memory, tiny_machine
from support.native import assert_identical, checked_primitives, open_native, primitive_names, recorded_steps
from support.networks import Net
from support.oracle import run

TRANSFORMED = ["WinogradInput", "Convolution", "WinogradOutput"]
WITHOUT_BYTE_DOT = "avx2" if "avx2" in (each.name for each in runnable_targets()) else "portable"


@pytest.mark.parametrize(
    ("shape", "padding", "side"),
    [((1, 16, 16), "SAME", 4), ((2, 13, 19), "SAME", 4), ((1, 19, 16), "VALID", 4), ((1, 7, 8), "SAME", 2)],
)
def test_the_tile_suits_the_image_and_may_hang_over_its_edge(shape, padding, side):
    net = Net()
    y = net.conv(net.input(*shape, 48), 32, 3, padding=padding, activation="RELU6")
    primitives = checked_primitives(*net.build(y))
    assert ([each.name for each in primitives], primitives[0].tile) == (TRANSFORMED, (side, side, 3))


@pytest.mark.parametrize(
    ("scheme", "shape", "options"),
    [
        ("float32", (1, 2, 2, 32), {}),
        ("float32", (1, 16, 16, 15), {}),
        ("float32", (1, 16, 16, 32), {"stride": 2}),
        ("float32", (1, 9, 9, 32), {"dilation": 8}),
        ("float32", (1, 16, 16, 64), {"groups": 2}),
        ("int16", (1, 16, 16, 32), {}),
    ],
)
def test_other_convolutions_are_done_directly(scheme, shape, options):
    net = Net(scheme)
    assert "WinogradInput" not in primitive_names(*net.build(net.conv(net.input(*shape), 32, 3, **options)))


@pytest.mark.parametrize("scheme", ["float32", "int8", "uint8", "hybrid"])
@pytest.mark.parametrize(
    ("side", "depth", "channels", "dilation"),
    [(13, 16, 32, 1), (7, 33, 17, 1), (12, 23, 44, 1), (21, 16, 16, 2), (17, 17, 24, (3, 5))],
)
def test_channels_need_not_fill_their_vectors_and_integers_come_out_as_they_do_directly(
    scheme, side, depth, channels, dilation
):
    net = Net(scheme, side)
    image = net.input(3, side, side + 1, depth)
    model, x = net.build(net.conv(image, channels, 3, dilation=dilation, activation="RELU6"))
    if scheme == "hybrid":  # each image has its own scale and zero point
        x[1], x[2] = np.abs(x[1]), x[2] * 3 - 1
    with recorded_steps() as steps, guarded_memory(), tiny_machine(1 << 12):
        actual = run(open_native(model, 2, target=WITHOUT_BYTE_DOT), x)
    assert "WinogradInput" in [part.op.name for step in steps for part in step.chain]
    with mock.patch.object(backend, "use_winograd"):
        direct = run(open_native(model, target=WITHOUT_BYTE_DOT), x)
    if scheme == "float32":
        assert_close(actual[0], direct[0], relative=1e-5)
    else:
        assert_identical(actual, direct)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("shape", "size", "options", "tile"),
    [
        ((2, 11, 13), 5, {}, (2, 2, 5)),
        ((2, 1, 61), (1, 3), {}, (4, 1, 3)),  # as a column
        ((2, 1, 61), (1, 5), {}, (2, 1, 5)),
        ((1, 7, 18), (1, 3), {}, (1, 4, 3)),
        ((1, 18, 7), (3, 1), {}, (4, 1, 3)),
        ((2, 9, 14), (2, 5), {}, (1, 2, 5)),
        ((1, 14, 12), (5, 7), {}, (2, 1, 5)),
        ((1, 13, 18), 3, {"stride": (2, 1)}, (1, 4, 3)),
        ((1, 18, 11), (3, 2), {"dilation": (1, 3)}, (4, 1, 3)),
        ((2, 35, 11), (3, 2), {"dilation": (3, 2)}, (4, 1, 3)),
        ((2, 1, 93), (1, 3), {"dilation": (1, 4)}, (4, 1, 3)),
        ((2, 14, 19), 5, {"dilation": 2}, (2, 2, 5)),
    ],
)
def test_other_float_windows_are_transformed_along_the_axes_that_suit(shape, size, options, tile, padding):
    net = Net()
    model, x = net.build(
        net.conv(net.input(*shape, 35), 33, size, padding=padding, activation="RELU", **options)
    )
    with guarded_memory():
        primitives = checked_primitives(model, x)
    assert ([each.name for each in primitives], primitives[0].tile) == (TRANSFORMED, tile)
    with guarded_memory(), tiny_machine(1 << 12):
        in_bands = run(open_native(model, 3), x)
    assert_identical(in_bands, run(open_native(model), x))


def test_layers_that_share_weights_but_not_strides_each_get_a_tile_that_fits():
    net = Net()
    x = net.input(1, 16, 16, 32)
    weights, bias = map(net.graph.constant, net.weights(x, (32, 3, 3, 32)))
    outputs = [net.new("CONV_2D", x, weights, bias, padding="SAME", stride_h=n, stride_w=1) for n in (1, 2)]
    tiles = [each.tile for each in checked_primitives(*net.build(*outputs)) if each.name == "WinogradInput"]
    assert tiles == [(4, 4, 3), (1, 4, 3)]


def test_explicit_padding_and_a_bias_are_taken_in_but_a_residual_is_not():
    net = Net()
    x = net.input(1, 16, 16, 32)
    y = net.conv(net.pad(x, [[0, 0], [2, 0], [0, 2], [0, 0]]), 32, 3, padding="VALID")
    y = net.binary("ADD", net.binary("ADD", y, net.constant(32)), x)
    assert primitive_names(*net.build(y)) == [*TRANSFORMED, "Elementwise"]


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (5, 2), (6, 2)])
def test_a_transposed_convolution_with_three_taps_to_a_phase_is_transformed_too(size, stride):
    net = Net()
    x, shape = net.input(1, 16, 16, 32), [1, 16 * stride, 16 * stride, 32]
    weights, bias = net.weights(x, (32, size, size, 32))
    y = net.new("TRANSPOSE_CONV", shape, weights, x, bias, padding="SAME", stride_h=stride, stride_w=stride)
    assert "WinogradInput" in primitive_names(*net.build(y))


@pytest.mark.parametrize(
    ("kind", "zero_point", "depth", "side"),
    [
        ("int8", 0, 32, 4),
        ("int8", 0, 224, 4),
        ("int8", 0, 240, 2),
        ("uint8", 255, 1840, 0),
        ("uint8", 255, 1824, 2),
    ],
)
def test_bytes_give_the_very_result_of_the_direct_method(kind, zero_point, depth, side):
    """The first image and the first filters are all of the lowest value, which makes the largest sums."""
    rng, lowest = np.random.default_rng(0), np.iinfo(kind).min
    x, weights = random_array(rng, (3, 9, 11, depth), kind), random_array(rng, (32, 3, 3, depth), kind)
    x[0] = weights[:4] = lowest
    x[1, ::2, ::2], weights[4, ::2, ::2], weights[4, 1] = lowest, lowest, lowest + 255
    operands = quantized(x, 1.0, lowest + 99), constant(quantized(weights, 1.0, zero_point))
    bias = constant(quantized(rng.integers(-(10**5), 10**5, 32).astype(np.int32), 1.0))
    for scale in (2000.0 * depth, 100.0 * depth**0.5):
        case = single("CONV_2D", *operands, bias, padding="SAME", quantization=(scale, lowest + 120))
        with recorded_steps() as steps, guarded_memory():
            actual = case.run(open_native(case.model, target=WITHOUT_BYTE_DOT))
        assert max(getattr(part.op, "tile", [0])[0] for step in steps for part in step.chain) == side
        with mock.patch.object(backend, "use_winograd"):
            assert_identical(actual, case.run(open_native(case.model, target=WITHOUT_BYTE_DOT)))


@pytest.mark.parametrize(("heaviest", "side"), [(2**18 - 1, 4), (2**18, 2)])
def test_deep_layers_of_bytes_have_large_tiles_while_their_weights_keep_the_sums_in_range(heaviest, side):
    rng = np.random.default_rng(0)
    x, weights = random_array(rng, (1, 14, 14, 256), "int8"), random_array(rng, (16, 3, 3, 256), "int8")
    x[0, :7] = -128
    filled = np.diff(np.minimum(np.arange(9 * 256 + 1) * 127, heaviest)).reshape(3, 3, 256)
    weights[0], weights[1] = filled, -filled
    operands = quantized(x, 1.0, 0), constant(quantized(weights, 1.0, 0))
    bias = constant(quantized(np.zeros(16, np.int32), 1.0))
    case = single("CONV_2D", *operands, bias, padding="SAME", quantization=(2.0**19, 0))
    with recorded_steps() as steps:
        actual = case.run(open_native(case.model, target=WITHOUT_BYTE_DOT))
    assert max(getattr(part.op, "tile", [0])[0] for step in steps for part in step.chain) == side
    assert actual[0][0, 3, 3, :2].tolist() == [-64, 64]
    with mock.patch.object(backend, "use_winograd"):
        assert_identical(actual, case.run(open_native(case.model, target=WITHOUT_BYTE_DOT)))
