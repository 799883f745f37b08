"""Layers on AMX, against the same ones in vectors. It runs in a child, in guarded memory."""

from unittest import mock

from lite.delegates.numba.emit import amx
from support.cases import assert_close, between, pick
from support.guards import guarded_memory, tiny_machine
from support.native import assert_identical, open_native
from support.networks import Net
from support.oracle import run


def random_layer(scheme, seed):
    net = Net(scheme, seed)
    rng, size = net.rng, pick(net.rng, 1, 1, 3)
    depth = pick(rng, 64, 192, 2 * between(rng, 1, 70), 8 * between(rng, 3, 20))
    x = net.input(pick(rng, 1, 2), between(rng, 3, 11), between(rng, 3, 11), depth)
    channels = pick(rng, 64, 128, between(rng, 32, 150))
    if size == 1 and rng.random() < 0.4:
        y = net.dense(x, channels)
    else:
        y = net.conv(x, channels, size, 2 if size > 1 else pick(rng, 1, 2), dilation=pick(rng, 1, 1, size))
    ending = pick(rng, "plain", "sum", "depthwise")
    if ending == "sum":
        y = net.binary("ADD", y, net.input(*y.shape))
    return net.build(net.conv(y, size=3) if ending == "depthwise" else y)


def _outputs(model, inputs, target, threads=1):
    (interpreter := open_native(model, threads, target=target)).SetAllowFp16PrecisionForFp32(True)
    return run(interpreter, *inputs)


def main(suffix, scheme, count):
    """It prints how many of the layers ran on AMX."""
    tiled, target, emit = 0, f"amx{suffix}", amx.Tiling.emit
    for seed in range(int(count)):
        print("seed", seed, flush=True)
        model, *inputs = random_layer(scheme, seed)
        with mock.patch.object(amx, "has_twin", return_value=False):
            expected = _outputs(model, inputs, target)
        with (
            guarded_memory(),
            mock.patch.object(amx.Tiling, "emit", side_effect=emit, autospec=True) as calls,
        ):
            actual = _outputs(model, inputs, target)
        if scheme == "float32":
            assert_close(actual[0], expected[0], relative=1e-5)
        else:
            assert_identical(actual, expected)
        with guarded_memory(), tiny_machine(1 << 12):
            assert_identical(_outputs(model, inputs, target, 1 + seed % 3), actual)
        tiled += any(call.args[3][0] >= amx.FEWEST_PIXELS for call in calls.call_args_list)
    print(tiled)
