"""A product hands its image to a depthwise layer in planar rows."""

import itertools
from unittest import mock

import numpy as np
import pytest

from lite import Quantization
from lite.delegates.numba import chains
from lite.delegates.numba.ops import SlidingDepthwise, sliding_variant
from lite.delegates.numba.target import find_target
from support.cases import assert_close, between, pick
from support.guards import guarded_memory, tiny_machine
from support.native import (
    assert_identical,
    checked_primitives,
    open_native,
    output_of,
    recorded_steps,
    start_python,
)
from support.networks import SCHEMES, Net
from support.oracle import run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def planar(primitives):
    return [op for op in primitives if isinstance(op, SlidingDepthwise) and op.is_planar]


def random_block(seed):
    rng, net = np.random.default_rng(seed), Net(SCHEMES[seed % len(SCHEMES)], seed)
    x = net.input(pick(rng, 1, 1, 3), *(pick(rng, between(rng, 1, 4), between(rng, 5, 19)) for _ in "hw"), 5)
    x = net.conv(x, 16, activation="RELU")  # so that the next may skip zeros
    x = net.conv(x, pick(rng, 16, 48, 112), pick(rng, 1, 1, 2), activation=pick(rng, "NONE", "RELU6"))
    if not net.is_quantized and rng.random() < 0.3:
        x = net.binary("MUL", x, net.unit("LOGISTIC", x))
    also = [x] if seed % 5 == 4 else []  # it then stays in NHWC
    (stride, dilation), padding = pick(rng, (1, 1), (2, 1), (2, 1), (1, between(rng, 2, 4))), "SAME"
    reach = pick(rng, 1, 1, 2, 2, 3)
    if min(x.shape[1:3]) > 2 * reach * dilation and rng.random() < 0.5:
        amounts = rng.integers(0, reach * dilation + 1, (2, 2)).tolist()
        x, padding = net.pad(x, [[0, 0], *amounts, [0, 0]]), "VALID"
    x = net.conv(x, None, 2 * reach + 1, stride, dilation, padding, activation=pick(rng, "NONE", "RELU6"))
    if not net.is_quantized and rng.random() < 0.4:
        x = net.new("HARD_SWISH", x)
    return net.scheme, *net.build(net.conv(x, 8) if rng.random() < 0.6 else x, *also)


def check_blocks(seeds, target):
    """Against the unfused run, which uses NHWC. Returns the variants that it met."""
    seen = set()
    for seed in seeds:
        scheme, model, x = random_block(seed)
        with guarded_memory(), recorded_steps() as steps:
            whole = run(open_native(model, target=target), x)
        with tiny_machine(1 << 11), guarded_memory():
            assert_identical(run(open_native(model, 1 + seed % 3, target=target), x), whole)
        unfused = run(open_native(model, target=target, fuse=False), x)
        if scheme in ("int8", "uint8"):
            assert_identical(whole, unfused)
        assert_close(whole[0], unfused[0], relative=0.03 if scheme == "hybrid" else 1e-5)
        seen.update(map(sliding_variant, planar(primitive.op for step in steps for primitive in step.chain)))
    return seen


def variants_met(count, target):
    source = f"""
import runpy
print(len(runpy.run_path({__file__!r})["check_blocks"](range({count}), {target!r})))
"""
    return int(output_of(start_python(source)))


def test_the_layout_changes_no_result_and_stays_within_its_buffers(long):
    assert variants_met(1500 if long else 150, None) >= (10 if find_target().byte_dot == "u8" else 17)


@pytest.mark.long
@pytest.mark.parametrize(
    "target", ["portable", "neon-dot-emulated", "avx512-emulated", "avx512-vbmi-emulated"]
)
def test_so_it_is_on_other_targets(target):
    assert variants_met(200, target) >= (10 if "vbmi" in target else 17)


@pytest.mark.parametrize(("dilation", "has_silu"), [(1, False), (1, True), (3, False)])
def test_an_inverted_residual_matches_the_reference(dilation, has_silu):
    net = Net()
    x = net.input(2, 9, 11, 8)
    y = net.conv(x, 48, activation="NONE" if has_silu else "RELU6")
    y = net.binary("MUL", y, net.unit("LOGISTIC", y)) if has_silu else y
    y = net.conv(net.conv(y, size=3, dilation=dilation, activation="RELU6"), 8)
    assert len(planar(checked_primitives(*net.build(net.binary("ADD", x, y))))) == 1


@pytest.mark.parametrize(
    "reason", ["read twice", "an output", "dilated", "ragged", "wide padding", "residual"]
)
def test_other_images_stay_as_they_are(reason):
    net = Net()
    x = net.input(1, 9, 9, 16)
    x = wide = net.conv(x, 18 if reason == "ragged" else 16)
    x = net.binary("ADD", x, net.input(*x.shape)) if reason == "residual" else x
    x = net.pad(x, [[0, 0], [0, 0], [2, 0], [0, 0]]) if reason == "wide padding" else x
    y = net.conv(
        x, size=3, dilation=5 if reason == "dilated" else 1, padding="VALID" if x.shape[2] > 9 else "SAME"
    )
    outputs = {"read twice": lambda: [net.binary("ADD", y, wide)], "an output": lambda: [y, wide]}
    assert not planar(checked_primitives(*net.build(*outputs.get(reason, lambda: [y])())))


@pytest.mark.parametrize(
    ("channels", "stride", "slides"),
    [(48, 1, True), (48, 2, True), (21, 1, True), (36, 2, True), (3, 1, False), (112, 1, False)],
)
def test_an_image_of_few_channels_is_slid_along_where_it_lies(channels, stride, slides):
    net = Net()
    model, x = net.build(net.conv(net.input(2, 7, 9, channels), None, 3, stride))
    for fuse in (True, False):
        (op,) = checked_primitives(model, x, fuse=fuse)
        assert isinstance(op, SlidingDepthwise) == slides


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
def test_every_width_and_padding_matches_the_reference(side, stride):
    """Narrow images have no pixel whose window is whole."""
    net, outputs = Net(), []
    for width, before, after in itertools.product((1, 2, 3, 4, side + 3), *[range(side // 2 + 1)] * 2):
        if width + before + after >= side + stride * (stride > 1):  # one column would have no stride
            x = net.pad(
                net.input(1, side + 4, width, 16 + width), [[0, 0], [before, 0], [before, after], [0, 0]]
            )
            outputs.append(net.conv(x, None, side, stride, padding="VALID"))
    with guarded_memory():
        ops = checked_primitives(*net.build(*outputs))
    assert sum(isinstance(op, SlidingDepthwise) for op in ops) == len(outputs)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_planes_pass_from_band_to_band_in_a_ring_and_are_never_moved(side, stride):
    net = Net()
    model, x = net.build(net.conv(net.conv(net.input(3, 23, 9, 8), 64), None, side, stride))
    moving = mock.patch.object(chains, "_slide")
    with tiny_machine(1 << 15), guarded_memory(), recorded_steps() as steps, moving as slide:
        in_bands = run(open_native(model), x)
    assert [(len(step.chain), step.bands > 3) for step in steps] == [(2, True)]
    slide.assert_not_called()
    assert_identical(in_bands, run(open_native(model), x))


@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6"])
@pytest.mark.parametrize("channels", [None, 16], ids=["depthwise", "dense"])
def test_a_clamp_comes_before_a_hard_swish(activation, channels):
    net = Net()
    y = net.conv(net.input(1, 6, 7, 16), channels, 1 if channels else 5, activation=activation)
    model, x = net.build(net.new("HARD_SWISH", y))
    checked_primitives(model, 20 * x)


def test_a_bias_too_large_for_exact_sums_keeps_the_order_of_the_unfused_layer():
    net = Net("int8")
    x = net.conv(net.input(1, 6, 6, 8), 16)
    weights, bias = net.weights(x, (1, 3, 3, 16), 3)
    bias = net.graph.constant(np.full(16, 2**25 + 1, np.int32), quantization=bias.definition.quantization)
    stored = Quantization(float(bias.definition.quantization.scales.max()) * 2**19, 0)
    y = net.graph.add("DEPTHWISE_CONV_2D", x, weights, bias, padding="SAME", quantization=stored)
    assert not planar(checked_primitives(*net.build(y)))
