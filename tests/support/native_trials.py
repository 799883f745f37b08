"""The bodies of the tests of native code that run in child processes."""

import collections
import json

import numpy as np
import pytest

from lite.delegates.numba import code_cache
from support import edge_cases
from support.cases import assert_close, make_case, pick
from support.guards import guarded_memory, tiny_machine
from support.native import (
    assert_identical,
    asymmetric_reference,
    check_each_node,
    claimed_seeds,
    left_to_numpy,
    native_operators,
    open_native,
    recorded_steps,
)
from support.networks import SCHEMES, Net, random_network
from support.oracle import run

PAST_THE_BOUND = {(91, "hybrid"), (99, "hybrid"), (435, "hybrid")}
"""Known misses of the documented 3%, each by a convolution whose input the reference rounds symmetrically.

They must go on missing it, so that the list cannot go stale, and meet it once both round alike.
"""


def threaded(threads, **options):
    """A function that runs a network on so many threads, and checks the result against one thread's."""
    net = Net()
    model, x = net.build(net.conv(net.conv(net.conv(net.input(1, 64, 8, 8), 16), size=3), 16))
    expected = [run(open_native(model, fuse=False), value) for value in (x, -x)]
    with tiny_machine(1 << 12), recorded_steps() as steps:
        (interpreter := open_native(model, threads, fuse=False, **options)).allocate_tensors()
    assert max(step.threads for step in steps) == threads

    def check():
        for value, outputs in zip((x, -x), expected, strict=True):
            assert_identical(run(interpreter, value), outputs)

    return check


def _check_nodes(seed, scheme, model, inputs, target):
    if (seed, scheme) not in PAST_THE_BOUND:
        return check_each_node(model, inputs, target=target)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_each_node(model, inputs, target=target)
    with asymmetric_reference():
        return check_each_node(model, inputs, target=target)


def _check_network(seed, scheme, target, seen):
    model, *inputs = random_network(seed, scheme)
    with guarded_memory():
        by_node = _check_nodes(seed, scheme, model, inputs, target)
        unfused = run(open_native(model, target=target, fuse=False), *inputs)
    whole = run(interpreter := open_native(model, target=target), *inputs)
    assert not left_to_numpy(interpreter)
    assert_identical(unfused, by_node)
    if scheme in ("int8", "uint8", "int16"):
        assert_identical(whole, by_node)
    for ours, theirs in zip(whole, by_node, strict=True):
        # A rounding error can tip one of a dynamic-range layer's inputs over to the next step.
        assert_close(ours, theirs, relative=0.03 if scheme == "hybrid" else 5e-5)

    rng = np.random.default_rng(seed)
    for threads in (1, pick(rng, 2, 3, 5)):
        machine = tiny_machine(pick(rng, 1 << 10, 1 << 12, 1 << 14), pick(rng, 0.05, 1))
        with machine, recorded_steps() as steps, guarded_memory():
            assert_identical(run(open_native(model, threads, target=target), *inputs), whole)
        for step in steps:
            seen.update(primitive.op.name for primitive in step.chain)
            seen["threads"] += step.tasks > 1
            seen["columns"] += step.bands == 0
            seen["sliding windows"] += step.bands > 1 and len(step.chain) > 1


def _check_case(case, target):
    with guarded_memory():
        expected = case.run(interpreter := open_native(case.model, target=target))
        assert not left_to_numpy(interpreter)
        with tiny_machine(1 << 10):
            assert_identical(case.run(open_native(case.model, 3, target=target)), expected)


def main(target, networks, cases):
    """Try a range of networks, as "first:end", and so many cases of each operator. Print what occurred."""
    seen = collections.Counter()
    for seed in range(*map(int, networks.split(":"))):
        for scheme in (SCHEMES[seed % len(SCHEMES)], *["int16"] * (seed % len(SCHEMES) == 0)):
            print(f"random_network({seed}, {scheme!r})", flush=True)
            _check_network(seed, scheme, target, seen)
    for operator in native_operators() if int(cases) else ():
        for seed in claimed_seeds(operator, int(cases)):
            print(f"make_case({operator!r}, {seed})", flush=True)
            _check_case(make_case(operator, seed), target)
    for name, case in (
        (edge_cases.EXACT | edge_cases.CLOSE | edge_cases.DETECTIONS).items() if int(cases) else ()
    ):
        print(name, flush=True)
        _check_case(case, target)
    kernels = [str(kernel) for kernel, _ in code_cache._addresses]
    print(json.dumps({"seen": sorted(+seen), "kernels": kernels}))
