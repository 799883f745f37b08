"""Ending a run in the middle of a partition."""

import signal
import threading
from unittest import mock

import numpy as np
import pytest

import lite
from lite.delegates.numba import launcher
from support.native import open_native

LAYERS = 60


@pytest.fixture(params=[1, 2], ids=["alone", "with a helper"])
def slow(request):
    """One partition that takes a while, and whose layers each add one. Every layer's result is an output."""
    g = lite.GraphBuilder()
    layers, weights = [g.input([512, 1024])], g.constant(np.eye(1024, dtype=np.float32))
    for _ in range(LAYERS):
        layers.append(g.add("FULLY_CONNECTED", layers[-1], weights, np.ones(1024, np.float32)))
    interpreter = open_native(g.build(*layers[1:]), request.param)
    interpreter.allocate_tensors()
    return interpreter


def layers_done(interpreter):
    return sum(bool(tensor.data[-1, -1]) for tensor in interpreter.subgraphs[0].outputs)


def once_under_way(interpreter, action):
    first = interpreter.subgraphs[0].outputs[0].data

    def watch():
        while not first[-1, -1]:
            pass
        action()

    (thread := threading.Thread(target=watch, daemon=True)).start()
    return thread


def assert_cut_short_and_usable(interpreter):
    assert layers_done(interpreter) < LAYERS
    interpreter.Invoke()
    assert (interpreter.subgraphs[0].outputs[-1].data == LAYERS).all()


@pytest.fixture
def without_returns_to_python():
    with mock.patch.object(launcher, "_SIGNAL_NANOSECONDS", 10**15):
        yield


def test_a_deadline_ends_the_partition(slow, without_returns_to_python):
    with pytest.raises(lite.CancelledError, match="deadline"):
        slow.Invoke(timeout=0.005)
    assert_cut_short_and_usable(slow)


def test_cancel_ends_the_partition(slow, without_returns_to_python):
    watcher = once_under_way(slow, slow.Cancel)
    with pytest.raises(lite.CancelledError, match="cancelled"):
        slow.Invoke()
    watcher.join()
    assert_cut_short_and_usable(slow)


def test_ctrl_c_ends_the_partition(slow):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        watcher = once_under_way(slow, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            slow.Invoke()
    finally:
        signal.signal(signal.SIGINT, handler)
    watcher.join()
    assert_cut_short_and_usable(slow)


def test_a_deadline_that_is_not_reached_changes_nothing(slow):
    slow.Invoke(timeout=1e9)
    assert layers_done(slow) == LAYERS
