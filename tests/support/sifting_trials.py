"""8-bit layers with 16-bit partial sums, against the plain kernel. It runs in a child, in guarded memory."""

import contextlib
import sys
from unittest import mock

import numpy as np

from lite import Quantization
from lite.delegates.numba.emit import sifting
from support.cases import between, pick
from support.guards import guarded_memory, tiny_machine
from support.native import assert_identical, open_native
from support.networks import Net
from support.oracle import run

GROUP_WORDS = (1, 2, 4)


@contextlib.contextmanager
def without_plain_kernel():
    """A layer that has a sift then writes nothing if that gives up. It yields the sifts' calls."""
    emit = sifting.Sifting.emit

    def emit_alone(self, code, plain, reading, *rest):
        emit(self, code, plain if reading[0] < sifting.FEWEST_PIXELS else b"", reading, *rest)

    with mock.patch.object(sifting.Sifting, "emit", side_effect=emit_alone, autospec=True) as calls:
        yield calls


@contextlib.contextmanager
def always(words):
    """Every layer that can is sifted, in groups of so many words, however many outliers it has."""
    with (
        mock.patch.multiple(sifting, _pays=lambda *_: True, _affordable=lambda pairs, _: {words: pairs}),
        without_plain_kernel() as calls,
    ):
        yield calls


def never():
    return mock.patch.object(sifting, "FEWEST_PIXELS", sys.maxsize)


def _steps(rng, shape, zero_point):
    """From 0 to 255: near the zero point, at the ends of the range, or about where sums begin to overflow."""
    spread = pick(rng, 3, 20, 60, 1000)
    common = pick(rng, 0, 0, 0, 32, 64, 128, -32, -64)
    return np.clip(zero_point + common + rng.normal(0, spread, shape).round(), 0, 255)


def _weights(net, x, shape):
    """Some channels have only the highest or only the lowest weight, which makes the largest sums."""
    rng, low = net.rng, pick(net.rng, 0, 0, 1, between(net.rng, 0, 127))
    stored = rng.integers(low, pick(rng, 256, 256, between(rng, 129, 256)), shape)
    stored[0], stored[between(rng, 1, shape[0] - 1)] = stored.max(), low
    if net.scheme == "uint8":
        stored, zero_point = stored.astype(np.uint8), pick(rng, 128, 0, 255, between(rng, 90, 160))
    else:
        stored, zero_point = (stored - 128).astype(np.int8), 0
    # A sum that is wrong by 2**16 then moves the output by several steps, and few outputs saturate.
    scale = 1 / (np.prod(shape[1:]) * 300)
    weights = net.graph.constant(stored, quantization=Quantization(scale, zero_point))
    if not net.is_quantized:
        return weights, rng.normal(size=shape[0]).astype(np.float32)
    bias = rng.integers(-9999, 9999, shape[0], np.int32)
    return weights, net.graph.constant(
        bias, quantization=Quantization(scale * x.definition.quantization.scale)
    )


def random_layer(seed):
    net = Net(("int8", "uint8", "hybrid")[seed % 3], seed)
    rng, size = net.rng, pick(net.rng, 1, 1, 3)
    depth = 16 * between(rng, 1, 4) if size > 1 else pick(rng, between(rng, 1, 150), 32, 64)
    shape = (pick(rng, 1, 2), between(rng, 7, 10), between(rng, 7, 10), depth)
    zero_point = pick(rng, 0, 0, 40, 41, 128, 255, between(rng, 0, 255))
    steps = _steps(rng, shape, zero_point)
    x = net.graph.input(shape, net.kind, quantization=net.stored(1 / 32, zero_point))
    stored = steps - (128 if net.kind == "int8" else 0) if net.is_quantized else (steps - zero_point) / 32
    net.inputs.append(stored.astype(net.kind))
    channels = pick(rng, 64, 128, between(rng, 57, 64), between(rng, 121, 150))
    with mock.patch.object(net, "weights", lambda x, shape: _weights(net, x, shape)):
        if size == 1 and rng.random() < 0.4:
            y = net.dense(x, channels, asymmetric_quantize_inputs=rng.random() < 0.7)
        else:
            y = net.conv(x, channels, size, 2 if size > 1 else pick(rng, 1, 2))
    ending = pick(rng, "plain", "sum", "depthwise")
    if ending == "sum":
        y = net.binary("ADD", y, net.input(*y.shape))
    return net.build(net.conv(y, size=3) if ending == "depthwise" else y)


def main(target, count):
    """It prints how many of the layers were sifted."""
    sifted = 0
    for seed in range(int(count)):
        print("seed", seed, flush=True)
        model, *inputs = random_layer(seed)
        with never():
            expected = run(open_native(model, target=target), *inputs)
        for words in GROUP_WORDS:
            machine = tiny_machine(1 << 14) if seed % 4 == 0 else contextlib.nullcontext()
            with always(words) as calls, machine, guarded_memory():
                interpreter = open_native(model, 1 + seed % 2, target=target)
                for _ in range(2):
                    assert_identical(run(interpreter, *inputs), expected)
        sifted += any(call.args[3][0] >= sifting.FEWEST_PIXELS for call in calls.call_args_list)
    print(sifted)
