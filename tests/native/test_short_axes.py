"""Tensors with few channels, and windows over one long axis, which have kernels and calls of their own."""

import sys

import numpy as np
import pytest

from lite.delegates.numba import code_cache
from support.cases import between, constant, pick, single
from support.guards import check_guarded
from support.native import open_native, output_of, primitive_names, start_python
from support.networks import Net
from support.oracle import run, run_reference


def pixels(net, longest=9):
    rng = net.rng
    channels = pick(rng, between(rng, 1, 5), between(rng, 1, longest))
    width = pick(rng, 1, 16, 16, between(rng, 1, 90), between(rng, 1, 90))
    return net.input(pick(rng, 1, 2), between(rng, 1, 9), width, channels)


def along_rows(net):
    x, operator = (
        pixels(net, pick(net.rng, 20, 70)),
        pick(net.rng, "ARG_MAX", "ARG_MIN", "MEAN", "REDUCE_MAX"),
    )
    if operator.startswith("ARG") and net.kind != "int16":
        return net.graph.add(operator, x, np.int32(3), output_type=pick(net.rng, "INT32", "INT64"))
    axes = pick(net.rng, [3], [3], [1, 2])
    return net.mean(x, *axes) if operator == "MEAN" else net.same("REDUCE_MAX", x, axes)


def softmax(net):
    x = pixels(net, 30)
    return net.unit("SOFTMAX", x, beta=pick(net.rng, 1.0, 0.4)) if net.kind != "int16" else net.mean(x, 3)


def by_channel(net):
    width = pick(net.rng, between(net.rng, 20, 1000), 128 * between(net.rng, 1, 8) + 1)
    x = net.input(pick(net.rng, 1, 2), 1, width, pick(net.rng, 2, 3, 5, 8, 12, 21))
    gains = pick(net.rng, net.constant(x.shape[3]), net.input(x.shape[0], 1, 1, x.shape[3]))
    return net.binary("ADD", net.binary("MUL", x, gains), net.constant(x.shape[3]))


def transposed(net):
    x = pixels(net, 20)
    planes = net.transpose(x, 0, 3, 1, 2)
    if net.rng.random() < 0.4:  # a layer reads signed bytes as unsigned ones, and one copy does both
        return net.conv(planes, 8)
    return net.transpose(net.binary("ADD", planes, net.input(*planes.shape)), 0, 2, 3, 1)


def long_window(net):
    rng, taps, stride = net.rng, between(net.rng, 4, 17), pick(net.rng, 1, 1, 2)
    length, channels, padding = taps + between(rng, 0, 50), between(rng, 2, 40), pick(rng, "SAME", "VALID")
    rows, sizes = pick(rng, 1, 1, 3), (pick(rng, 1, 2), taps)
    if rng.random() < 0.4:
        return net.conv(net.input(1, length, 1, channels), None, (taps, 1), stride, padding=padding)
    return net.conv(net.input(1, rows + 1, length, channels), None, sizes, stride, padding=padding)


def wide_pool(net):
    rng, size = net.rng, pick(net.rng, 2, 3, 5, 9)
    channels = pick(rng, between(rng, 1, 20), 4 * between(rng, 3, 24))
    x = net.input(pick(rng, 1, 2), size + between(rng, 0, 6), between(rng, 30, 60), channels)
    operator, padding = pick(rng, "MAX_POOL_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"), pick(rng, "SAME", "VALID")
    if padding == "VALID" and rng.random() < 0.5:
        x = net.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]])
    return net.pool(
        operator, x, size, pick(rng, 1, 1, 2), padding, activation=pick(rng, "NONE", "RELU_N1_TO_1")
    )


BLOCKS = {
    along_rows: "short_rows.",
    softmax: "short_rows.",
    by_channel: "elementwise.",
    transposed: "transposing.",
    long_window: "window.",
    wide_pool: "window.",
}


def check_block(name, count, target):
    """Returns how many variants of the block's kernels it met."""
    block = globals()[name]
    for seed in range(count):
        net = Net(("float32", "int8", "float32", "uint8", "int16")[seed % 5], seed)
        model, *inputs = net.build(block(net))
        check_guarded(model, inputs, threads=1 + seed % 3, target=target)
    return sum(kernel.source.startswith(BLOCKS[block]) for kernel, _ in code_cache._addresses)


@pytest.mark.skipif(sys.platform == "win32", reason="the guard pages need mprotect")
@pytest.mark.parametrize(
    "target",
    [
        None,
        *(pytest.param(f"{name}-emulated", marks=pytest.mark.long) for name in ("avx512-vnni", "neon-dot")),
    ],
)
@pytest.mark.parametrize("name", [block.__name__ for block in BLOCKS])
def test_it_matches_the_reference_and_stays_in_bounds(name, target, long):
    source = f"runpy.run_path({__file__!r})['check_block']({name!r}, {300 if long else 40}, {target!r})"
    assert int(output_of(start_python(f"import runpy; print({source})"))) >= 2


@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
def test_the_first_of_equals_wins_and_a_nan_beats_all(operator):
    x = np.float32([[1, 1, 1], [0, np.nan, np.nan], [np.inf, -np.inf, np.nan], [np.nan, 5, -5], [0, -0.0, 0]])
    (found,) = run(open_native(single(operator, x, 1).model), x)
    assert found.tolist() == [0, 1, 2, 0, 0]


def test_a_nan_stays_in_its_own_short_row():
    x = np.zeros((20, 3), np.float32)
    x[7, 0] = x[19, 2] = np.nan
    for model in (single("SOFTMAX", x, beta=1.0).model, single("REDUCE_MAX", x, [1], keep_dims=True).model):
        (y,) = run(open_native(model), x)
        assert np.flatnonzero(np.isnan(y).any(1)).tolist() == [7, 19]


@pytest.mark.parametrize(("size", "stride", "passes"), [(3, 1, 1), (5, 1, 2), (5, 3, 1), (13, 2, 2)])
def test_the_maximum_of_a_large_window_is_taken_one_axis_at_a_time(size, stride, passes):
    net = Net()
    y = net.pool("MAX_POOL_2D", net.input(2, 20, 17, 9), size, stride, "SAME")
    assert primitive_names(*net.build(y)) == ["Pool"] * passes


@pytest.mark.parametrize("taps", [4, 7, 8])
def test_an_infinity_passes_a_tap_that_two_groups_hold(taps):
    x = np.zeros((1, 1, 30, 2), np.float32)
    x[0, 0, 15] = np.inf
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    model = single(
        "DEPTHWISE_CONV_2D", x, constant(np.ones((1, 1, taps, 2), np.float32)), None, **options
    ).model
    np.testing.assert_array_equal(run(open_native(model), x)[0], run_reference(model, x)[0])


@pytest.mark.parametrize(
    ("scheme", "stride", "name"),
    [("float32", 1, "Elementwise"), ("float32", 2, "Depthwise"), ("int8", 1, "Depthwise")],
)
def test_a_float_depthwise_layer_of_one_tap_is_element_wise(scheme, stride, name):
    net = Net(scheme)
    assert name in primitive_names(
        *net.build(net.conv(net.input(2, 5, 6, 7), None, 1, stride, activation="RELU"))
    )
