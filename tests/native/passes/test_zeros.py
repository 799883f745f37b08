import numpy as np
import pytest

from lite.delegates.numba.emit import sparse
from lite.delegates.numba.target import TARGETS, runnable_targets
from support.native import assert_identical, checked_primitives, open_native
from support.networks import Net
from support.oracle import run

AVX2, AVX512 = (
    name if TARGETS[name] in runnable_targets() else f"{name}-emulated" for name in ("avx2", "avx512-vbmi")
)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (lambda net, x: net.conv(x, 9, activation="RELU6"), True),
        (lambda net, x: net.pool("MAX_POOL_2D", net.same("RELU", x), 2), True),
        (lambda net, x: net.conv(x, 9, activation="RELU_N1_TO_1"), False),
        (lambda net, x: net.same("TANH", net.same("RELU", x)), False),
        (lambda net, x: x, False),
    ],
)
def test_zeros_are_expected_after_a_rectifier(source, expected):
    net = Net()
    primitives = checked_primitives(*net.build(net.conv(source(net, net.input(1, 5, 5, 9)), 9, 3)))
    assert primitives[-1].expects_zeros == expected


@pytest.mark.parametrize(
    ("target", "cache_kib", "channels"),
    [
        *((AVX2, 32, channels) for channels in (48, 61, 80, 100, 112, 209)),
        *((AVX512, cache_kib, channels) for cache_kib in (32, 48) for channels in (128, 179, 209)),
    ],
)
@pytest.mark.parametrize(("depth", "size", "stride"), [(1, 1, 1), (64, 1, 1), (131, 1, 2), (23, 3, 1)])
def test_skipping_zeros_changes_no_result(target, cache_kib, channels, depth, size, stride, monkeypatch):
    monkeypatch.setattr(sparse, "nearest_cache_bytes", lambda: cache_kib << 10)
    net = Net()
    y = net.conv(net.same("RELU", net.input(2, 7, 5, depth)), channels, size, stride)
    model, x, residual = net.build(net.same("HARD_SWISH", net.binary("ADD", y, net.input(*y.shape))))
    checked_primitives(model, x, residual, target=target)
    x[0, 0], x[1, 2, 2, 0] = -1, np.nan
    results = []
    for densest in (-1, 1):  # never, and always
        monkeypatch.setattr(sparse, "_DENSEST", densest)
        results.append(run(open_native(model, target=target), x, residual))
    assert_identical(*results)


@pytest.mark.parametrize("target", [AVX2, AVX512])
def test_zeros_are_skipped_only_where_there_are_many(target):
    """An infinite weight shows it: times zero, it would give NaN."""
    net = Net()
    weights = np.ones((128, 100), np.float32)
    weights[:, 0] = np.inf
    model, x = net.build(net.same("FULLY_CONNECTED", net.same("RELU", net.input(1, 100)), weights, None))
    interpreter, x = open_native(model, target=target), np.arange(100, dtype=np.float32)[None]
    assert np.isnan(interpreter(x)).all()
    assert (interpreter(np.float32(x >= 50)) == 50).all()
