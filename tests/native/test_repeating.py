"""A run that is one native call is repeated without its checks, until their outcome could change."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import lite
from lite.compiled_model import CompiledModel
from lite.delegates import NumbaDelegate
from lite.delegates.numba import compiler
from support.native import open_native
from support.runtime import Recorder, X, chain

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def invoked(interpreter, x=X):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()


def is_repeated(interpreter, x=X):
    """Whether the next run passes its subgraph by."""
    with mock.patch.object(lite.Subgraph, "Invoke", autospec=True, side_effect=lite.Subgraph.Invoke) as spy:
        invoked(interpreter, x)
    return not spy.called


@pytest.fixture
def negating():
    interpreter = open_native(chain("NEG"))
    interpreter.allocate_tensors()
    assert [is_repeated(interpreter), is_repeated(interpreter)] == [False, True]
    return interpreter


def test_a_repeated_run_reads_the_new_input(negating):
    assert invoked(negating, 3 * X) == (-3 * X).tolist()
    assert negating(5 * X).tolist() == (-5 * X).tolist()


@pytest.mark.parametrize("runs", [1, compiler._RUNS_BEFORE_CHAINS + 2])
def test_shapes_may_come_and_go(negating, runs):
    for rows in (3, 1, 3, 200, 1):
        x = np.arange(4 * rows, dtype="f").reshape(rows, 4)
        for factor in range(1, runs + 1):
            assert negating(factor * x).tolist() == (-factor * x).tolist()
        assert is_repeated(negating, x) == (rows == 1 or runs > 1)


def test_a_resize_through_the_subgraph_needs_an_allocation(negating):
    subgraph = negating.subgraphs[0]
    subgraph.ResizeInputTensor(subgraph.inputs[0], (2, 4))
    with pytest.raises(lite.StateError, match="not allocated"):
        negating.invoke()


def test_a_profiler_sees_every_run_from_when_it_is_set(negating):
    negating.profiler = profiler = lite.Profiler()
    invoked(negating), invoked(negating)
    assert [event.category for event in profiler.events] == ["step", "node"] * 2


def test_a_timeout_still_counts(negating):
    with pytest.raises(lite.CancelledError):
        negating.invoke(timeout=1e-9)
    assert invoked(negating) == (-X).tolist()


def test_an_input_behind_a_handle_is_fetched_for_every_run(negating):
    class Device(Recorder):
        def CopyFromBufferHandle(self, context, handle, tensor):
            tensor.data[...] = handle.pop()

    negating.SetBufferHandle(0, [3 * X, 2 * X], Device())
    for factor in (2, 3):
        negating.subgraphs[0].inputs[0].data_is_stale = True
        negating.invoke()
        assert negating.get_tensor(1).tolist() == (-factor * X).tolist()


def test_a_run_on_the_callers_buffers_leaves_nothing_behind(negating):
    model = CompiledModel(negating)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(7 * X)
    model.run_by_index(0, inputs, outputs)
    assert invoked(negating, 2 * X) == (-2 * X).tolist()
    assert outputs[0].read(4, np.float32).tolist() == (-7 * X).ravel().tolist()


def test_a_bad_index_is_reported_in_the_same_words():
    graph = lite.GraphBuilder()
    model = graph.build(graph.add("GATHER", np.float32([5, 6, 7]), graph.input((1,), "int32")))
    interpreter, messages = open_native(model), []
    for _ in range(2):
        with pytest.raises(lite.NodeError) as caught:
            interpreter(np.int32([3]))
        messages.append(str(caught.value))
        assert interpreter(np.int32([1])).tolist() == [6]
    assert messages[0] == messages[1]
    assert is_repeated(interpreter, np.int32([2]))


def test_state_is_initialized_once_and_carried_on():
    graph = lite.GraphBuilder()
    initializer = graph.subgraph()
    initializer.add("ASSIGN_VARIABLE", initializer.add("VAR_HANDLE", shared_name="sum"), X, outputs=0)
    graph.add("CALL_ONCE", outputs=0, init_subgraph_index=initializer.index)
    handle = graph.add("VAR_HANDLE", shared_name="sum")
    total = graph.add("ADD", graph.add("READ_VARIABLE", handle, shape=X.shape), graph.input(X.shape))
    graph.add("ASSIGN_VARIABLE", handle, total, outputs=0)
    interpreter = open_native(graph.build(total))
    assert [interpreter(X).tolist() for _ in range(3)] == [(count * X).tolist() for count in (2, 3, 4)]
    assert is_repeated(interpreter)


def test_a_subclass_that_wraps_the_kernel_sees_every_run():
    seen = []

    class Counting(NumbaDelegate):
        def registration(self):
            own = super().registration()
            return dataclasses.replace(own, invoke=lambda *arguments: seen.append(own.invoke(*arguments)))

    interpreter = lite.Interpreter(chain("NEG"), experimental_delegates=[Counting()])
    assert [interpreter(X).tolist() for _ in range(3)] == [(-X).tolist()] * 3
    assert len(seen) == 3
