"""Running models on the Numba delegate, with no fallback, and looking at what it made of them."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import lite
from lite.compiler.lowering.builder import LOWERINGS
from lite.delegates import NumbaDelegate
from lite.delegates.numba import compiler
from lite.kernels import quantized
from support.cases import assert_close, generated_operators, make_case
from support.oracle import open_reference, run, run_reference

_WEIGHTED = ("CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "LSTM", "RNN")
"""The ends of their names."""
_TESTED_APART = {"READ_VARIABLE", "ASSIGN_VARIABLE"}
_ONLY_ON_DEVICES = {"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}


def open_native(model, threads=1, *, fuse=True, target=None, keep_all=False, **options):
    return lite.Interpreter(
        model,
        experimental_delegates=[NumbaDelegate(fuse=fuse, target=target)],
        num_threads=threads,
        experimental_op_resolver_type=lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=keep_all,
        **options,
    )


def left_to_numpy(interpreter):
    """The names of the nodes that have work to do and that no delegate took."""
    nodes = interpreter.subgraphs[0].planned_nodes()
    return [node.name for node in nodes if node.partition is None and not node.is_folded]


def native_operators():
    """Those with random cases that the delegate can take. Variables have tests of their own."""
    return sorted((LOWERINGS.keys() - _TESTED_APART - _ONLY_ON_DEVICES).intersection(generated_operators()))


def claimed_seeds(operator, count):
    """The first so many seeds whose cases the delegate takes. The others would compare NumPy with NumPy."""
    delegate, found = NumbaDelegate(), []
    for seed in range(60 * count):
        (reference := open_reference(make_case(operator, seed).model)).allocate_tensors()
        nodes = [node for node in reference.subgraphs[0].nodes if not node.is_folded]
        if any(node.name == operator for node in nodes) and not any(map(delegate.refusal, nodes)):
            found.append(seed)
        if len(found) == count:
            return found
    raise AssertionError(f"the delegate takes only {len(found)} of {60 * count} cases of {operator}")


@contextlib.contextmanager
def recorded_steps():
    """A list that receives the steps of every program that is compiled meanwhile."""
    steps, schedule = [], compiler.schedule

    def recording(*arguments, **options):
        steps.extend(scheduled := schedule(*arguments, **options))
        return scheduled

    with mock.patch.object(compiler, "schedule", recording):
        yield steps


def checked_primitives(model, *inputs, relative=1e-5, steps=1, **options):
    """The model's primitives in running order, once they are seen to compute what the reference does."""
    with recorded_steps() as scheduled:
        actual = run(interpreter := open_native(model, **options), *inputs)
    assert not left_to_numpy(interpreter)
    for ours, theirs in zip(actual, run_reference(model, *inputs), strict=True):
        assert_close(ours, theirs, relative=relative, steps=steps)
    return [primitive.op for step in scheduled for primitive in step.chain]


def primitive_names(model, *inputs, **options):
    return [primitive.name for primitive in checked_primitives(model, *inputs, **options)]


def relative_tolerance(node):
    """Dynamic-range operators round their inputs to 8 bits; all other floats are held to rounding errors."""
    types = {tensor.type for tensor in node.inputs[node.name == "TRANSPOSE_CONV" :][:2]}
    is_mixed = len(types) > 1 and lite.TensorType.FLOAT32 in types
    return 0.03 if is_mixed and node.name.endswith(_WEIGHTED) else 1e-5


def asymmetric_reference():
    """Meanwhile, the reference's dynamic-range layers round their inputs as the native ones do."""
    rows = quantized.quantize_rows
    return mock.patch.object(quantized, "quantize_rows", lambda x, asymmetric: rows(x, asymmetric=True))


def check_each_node(model, inputs, **options):
    """Compare each node, run natively, with the reference kernel on the same values. Return the outputs."""
    native, reference = (
        open_native(model, keep_all=True, **options),
        open_reference(model, experimental_preserve_all_tensors=True),
    )
    outputs = run(native, *inputs)
    assert not left_to_numpy(native)
    run(reference, *inputs)
    graph, tensors = reference.subgraphs[0], native.subgraphs[0].tensors
    for node in graph.planned_nodes():
        if node.is_folded:
            continue
        for tensor in node.inputs:
            if not tensor.is_known:
                tensor.assign(tensors[tensor.index].data)
        with np.errstate(all="ignore"):
            node.registration.invoke(graph.context, node)
        for tensor in node.outputs:
            try:
                # The absolute part is for sums of values near 1 that cancel in a tensor of one element.
                actual, relative = tensors[tensor.index].data, relative_tolerance(node)
                assert_close(actual, tensor.data, relative=relative, absolute=3e-7, steps=1)
            except AssertionError as error:
                error.add_note(f"In {node}, from {node.inputs} to {tensor}, with {node.options}.")
                raise
    return outputs


def assert_identical(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def start_python(source, *arguments, **environment):
    """A child process that can import lite and these helpers, and that says where it crashed."""
    tests = Path(__file__).resolve().parent.parent
    path = os.pathsep.join([str(tests.parent), str(tests)])
    return subprocess.Popen(
        [
            sys.executable,
            "-X",
            "faulthandler",
            "-W",
            "error::RuntimeWarning",
            "-c",
            source,
            *map(str, arguments),
        ],
        env=os.environ | {"PYTHONPATH": path} | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(child):
    """What a child printed. It must succeed; the time limit is only against a hang."""
    try:
        printed, errors = child.communicate(timeout=3600)
    finally:
        child.kill()
    assert child.returncode == 0, f"exit status {child.returncode}\n{printed[-500:]}\n{errors[-4000:]}"
    return printed
