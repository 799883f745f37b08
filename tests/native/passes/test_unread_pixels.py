import numpy as np
import pytest

from lite.compiler.ops.layers import Layer
from support.cases import between, pick
from support.native import assert_identical, checked_primitives, open_native
from support.networks import Net
from support.oracle import run, run_reference


def computed_sides(model, *inputs):
    """Of each layer's output. Steps of difference from the reference add up over the layers."""
    primitives = checked_primitives(model, *inputs, steps=3, relative=0.03)
    return [op.output.shape[1:3] for op in primitives if isinstance(op, Layer)]


def bottleneck(net, x):
    y = net.conv(net.conv(x, 5, 3, activation="RELU"), x.shape[3])
    return net.binary("ADD", x, y, fused_activation_function="RELU")


@pytest.mark.parametrize("scheme", ["float32", "int8"])
def test_the_last_block_of_a_stage_computes_only_what_the_next_stage_reads(scheme):
    net = Net(scheme)
    y = bottleneck(net, net.conv(net.input(2, 9, 8, 3), 6))
    assert computed_sides(*net.build(net.conv(y, 4, stride=2), net.conv(y, 7, stride=2))) == [
        (9, 8),
        *[(5, 4)] * 4,
    ]


@pytest.mark.parametrize(
    "other",
    [
        lambda net, y: y,
        lambda net, y: net.same("TANH", y),
        lambda net, y: net.conv(y, 4, stride=3),
        lambda net, y: net.conv(y, 4, 2, stride=2),
        lambda net, y: net.conv(net.reshape(y, 1, 8, 6, 4), 4, stride=2),
    ],
)
def test_pixels_that_anyone_else_wants_are_computed(other):
    net = Net()
    y = net.conv(net.input(1, 6, 8, 3), 4, 3)
    assert computed_sides(*net.build(net.conv(y, 4, stride=2), other(net, y)))[0] == (6, 8)


@pytest.mark.parametrize(
    "reader",
    [
        lambda net, y: net.conv(net.pad(y, [[0, 0], [1, 0], [0, 0], [0, 0]]), 4, stride=2),
        lambda net, y: net.binary("ADD", net.conv(y, 16, stride=2), net.reshape(y, 1, 3, 4, 16)),
    ],
)
def test_so_are_those_of_a_layer_that_pads_them_or_adds_them_to_its_result(reader):
    net = Net()
    assert computed_sides(*net.build(reader(net, net.conv(net.input(1, 6, 8, 3), 4, 3))))[0] == (6, 8)


def test_a_layer_that_quantizes_on_the_fly_sees_the_whole_range():
    net = Net("hybrid")
    assert computed_sides(*net.build(net.conv(net.conv(net.input(1, 6, 8, 3), 4), 4, stride=2)))[0] == (6, 8)


@pytest.mark.parametrize("seed", range(40))
def test_no_quantized_result_changes(seed):
    net = Net(("int8", "uint8")[seed % 2], seed)
    rng, y = net.rng, net.input(between(net.rng, 1, 2), between(net.rng, 1, 14), between(net.rng, 1, 14), 4)
    for _ in range(between(rng, 1, 3)):
        size, stride, dilation = ((between(rng, 1, most), between(rng, 1, most)) for most in (3, 2, 2))
        y = (
            bottleneck(net, y)
            if rng.random() < 0.4
            else net.conv(y, pick(rng, None, 4), size, stride, dilation)
        )
        if rng.random() < 0.3:
            y = net.pool(pick(rng, "MAX_POOL_2D", "AVERAGE_POOL_2D"), y, 1, 2)
    model, x = net.build(net.conv(y, pick(rng, None, 4), stride=(between(rng, 1, 3), between(rng, 2, 3))))
    assert_identical(run(open_native(model), x), run(open_native(model, fuse=False), x))


def test_it_follows_a_resize():
    net = Net()
    model, _ = net.build(net.conv(bottleneck(net, net.input(1, 6, 8, 4)), 4, stride=2))
    interpreter = open_native(model)
    for sides in [(6, 8), (7, 9), (9, 12), (10, 5), (1, 2), (12, 11)]:
        x = net.rng.normal(size=(1, *sides, 4)).astype(np.float32)
        np.testing.assert_allclose(run(interpreter, x)[0], run_reference(model, x)[0], atol=1e-5)
