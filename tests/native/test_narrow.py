"""Products with few channels, whose lanes share out the window."""

import sys

import numpy as np
import pytest

from lite.delegates.numba import code_cache
from lite.delegates.numba.target import find_target
from support.cases import between, constant, pick, single
from support.guards import check_guarded
from support.native import (
    open_native,
    output_of,
    start_python,
)
from support.networks import Net
from support.oracle import run


def random_head(seed):
    net = Net(("float32", "int8", "float32", "uint8")[seed % 4], seed)
    rng, channels = net.rng, between(net.rng, 1, 4)
    x = net.input(
        pick(rng, 1, 2), between(rng, 1, 9), between(rng, 1, 11), pick(rng, 32, between(rng, 3, 70))
    )
    if rng.random() < 0.2:
        y = net.dense(x, channels)
    else:
        sizes, stride = (between(rng, 1, 3), between(rng, 1, 5)), pick(rng, 1, 1, 2)
        y = net.conv(
            x, channels, sizes, stride, pick(rng, 1, 1, 3 - stride), activation=pick(rng, "NONE", "RELU6")
        )
    if rng.random() < 0.4:
        y = net.binary("ADD", y, net.input(*y.shape))
    if not net.is_quantized and rng.random() < 0.4:
        y = net.new("PRELU", y, net.constant(channels))
    return net.build(y)


def check_heads(count, target):
    """Returns how many variants of the kernel it met."""
    for seed in range(count):
        model, *inputs = random_head(seed)
        check_guarded(model, inputs, threads=1 + seed % 3, target=target)
    return sum(kernel.source.startswith("narrow.") for kernel, _ in code_cache._addresses)


@pytest.mark.skipif(sys.platform == "win32", reason="the guard pages need mprotect")
@pytest.mark.parametrize(
    "target",
    [
        None,
        *(pytest.param(f"{name}-emulated", marks=pytest.mark.long) for name in ("avx512-vnni", "neon-dot")),
    ],
)
def test_it_matches_the_reference_and_stays_in_bounds(target, long):
    source = (
        f"import runpy; print(runpy.run_path({__file__!r})['check_heads']({600 if long else 80}, {target!r}))"
    )
    assert int(output_of(start_python(source))) >= min(find_target(target).lanes, 8)


def test_a_nan_in_the_next_pixel_stays_there():
    x = np.ones((3, 35), np.float32)
    x[1, 0] = np.nan
    (y,) = run(
        open_native(single("FULLY_CONNECTED", x, constant(np.ones((1, 35), np.float32)), None).model), x
    )
    np.testing.assert_array_equal(y[:, 0], [35, np.nan, 35])
