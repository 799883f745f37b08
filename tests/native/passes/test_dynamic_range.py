"""The images of dynamic-range convolutions are measured first, and then quantized row by row."""

import numpy as np
import pytest

from lite.delegates.numba.target import find_target
from support.cases import assert_close
from support.guards import guarded_memory, tiny_machine
from support.native import asymmetric_reference, open_native, primitive_names, recorded_steps
from support.networks import Net
from support.oracle import run, run_reference


@pytest.mark.parametrize("target", [find_target().name, "neon-dot-emulated", "avx512-vbmi-emulated"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((3, 5, 9, 11), 3),
        ((2, 1, 1, 5), 3),
        ((2, 4, 1, 70), (2, 5)),
        ((2, 1, 900, 3), (1, 9)),
        ((2, 40, 3, 19), (5, 1)),
    ],
)
def test_each_image_takes_the_very_steps_of_the_reference(target, shape, size):
    """Values that lie on the steps cannot round another way, so only the sums' order differs."""
    net = Net("hybrid")
    model, _ = net.build(net.conv(net.input(*shape), 7, size))
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 256, shape).reshape(shape[0], -1)
    steps[:, 0], steps[:, -1] = 0, 255
    x = (steps - rng.integers(0, 256, (shape[0], 1))) * 2.0 ** rng.integers(-9, -3, (shape[0], 1))
    x = x.reshape(shape).astype(np.float32)
    with guarded_memory(), tiny_machine(1 << 10):
        (actual,) = run(open_native(model, 2, target=target), x)
    with asymmetric_reference():
        assert_close(actual, run_reference(model, x)[0], relative=1e-5)


def test_a_nan_anywhere_spoils_its_own_image_and_no_other():
    net = Net("hybrid")
    model, x = net.build(net.conv(net.input(2, 2, 9, 9), 4))
    interpreter = open_native(model)
    for place in range(x[0].size):
        spoilt = x.copy()
        spoilt[0].flat[place] = np.nan
        (y,) = run(interpreter, spoilt)
        assert np.isnan(y[0]).all()
        assert np.isfinite(y[1]).all()


def test_layers_share_the_ranges_of_a_source_and_the_image_if_their_padding_is_the_same():
    net = Net("hybrid")
    x = net.input(1, 5, 5, 3)
    names = primitive_names(*net.build(*(net.conv(x, 4, size) for size in (1, 3, 3))), relative=0.03)
    assert [names.count(name) for name in ("Extremes", "QuantizeRows", "QuantizeImage")] == [1, 1, 2]


@pytest.mark.parametrize(("sides", "size"), [((128, 128), 3), ((1, 16384), (1, 9))])
def test_threads_share_all_the_work_on_one_large_image(sides, size):
    net = Net("hybrid")
    model, x = net.build(net.conv(net.input(1, *sides, 24), 8, size))
    with recorded_steps() as steps:
        run(open_native(model, 2), x)
    alone = [part.op.name for step in steps if step.threads == 1 for part in step.chain]
    assert set(alone) <= {"QuantizeRows"}
