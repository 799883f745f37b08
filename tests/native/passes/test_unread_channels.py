from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lite.compiler.ops.layers import Layer
from support import networks
from support.cases import assert_close, between, pick
from support.native import assert_identical, checked_primitives, open_native
from support.networks import Net
from support.oracle import run


def pruned(net, x, channels, unread, size=1, **options):
    """A convolution whose weights are zero for those channels of its source."""
    random_weights = networks.random_weights

    def with_zeros(*arguments):
        weights = random_weights(*arguments)
        weights.array[..., unread] = 128 if weights.array.dtype == np.uint8 else 0
        return weights

    with mock.patch.multiple(networks, random_weights=with_zeros, pick=lambda _, first, *others: first):
        return net.conv(x, channels, size, **options)


def computed_channels(model, *inputs):
    primitives = checked_primitives(model, *inputs, steps=3, relative=0.03)
    return [op.output.shape[3] for op in primitives if isinstance(op, Layer)]


@pytest.mark.parametrize("scheme", ["float32", "int8", "uint8"])
def test_channels_that_meet_only_zeros_are_dropped_back_to_their_convolution(scheme):
    net = Net(scheme)
    y = net.conv(net.conv(net.input(2, 5, 6, 3), 64, activation="RELU"), None, 3)
    y = net.pool("MAX_POOL_2D", y, 2)
    assert computed_channels(*net.build(pruned(net, y, 7, np.arange(0, 64, 2)))) == [32, 32, 32, 7]


def test_a_channel_that_only_a_late_filter_reads_stays():
    net = Net()
    y, weights = net.conv(net.input(1, 2, 2, 3), 48), np.zeros((9, 1, 1, 48), np.float32)
    weights[:, ..., :16], weights[8, ..., 47] = 0.1, 1
    y = net.new("CONV_2D", y, weights, np.zeros(9, np.float32), stride_h=1, stride_w=1, padding="SAME")
    assert computed_channels(*net.build(y)) == [32, 9]


@pytest.mark.parametrize(
    "other", [lambda net, y: y, lambda net, y: net.conv(y, 4), lambda net, y: net.same("TANH", y)]
)
def test_channels_that_anyone_else_wants_are_computed(other):
    net = Net()
    y = net.conv(net.input(1, 5, 6, 3), 64)
    assert computed_channels(*net.build(pruned(net, y, 7, slice(32)), other(net, y)))[0] == 64


def test_a_dynamic_range_layer_needs_all_channels_for_their_range():
    net = Net("hybrid")
    assert (
        computed_channels(*net.build(pruned(net, net.conv(net.input(1, 5, 6, 3), 64), 7, slice(32))))[0] == 64
    )


@settings(max_examples=40)
@given(st.integers(0, 10_000))
def test_it_changes_no_result_at_any_shape(seed):
    net = Net(("int8", "uint8", "float32", "int16")[seed % 4], seed)
    rng, y = net.rng, net.conv(net.input(1, 6, 7, 5), 40)
    for _ in range(between(rng, 1, 3)):
        if rng.random() < 0.5:
            y = net.conv(y, None, 3, pick(rng, 1, 2), activation="RELU6")
        if not net.is_quantized and rng.random() < 0.4:
            y = net.new("PRELU", y, net.constant(y.shape[3]))
        unread = rng.random(y.shape[3]) < pick(rng, 0.3, 0.7, 1.0)
        y, before = pruned(net, y, pick(rng, y.shape[3], between(rng, 17, 70)), unread, pick(rng, 1, 3)), y
        y = net.binary("ADD", y, before) if y.shape == before.shape and rng.random() < 0.5 else y
    model, x = net.build(y)
    fused, apart = open_native(model), open_native(model, fuse=False)
    for images in (x, np.concatenate([x, x[:, ::-1]]), np.concatenate([x, x], 2)):
        ours, theirs = run(fused, images), run(apart, images)
        if net.is_quantized:
            assert_identical(ours, theirs)
        else:
            assert_close(ours[0], theirs[0], relative=1e-5)
