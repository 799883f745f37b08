"""What must hold for every schedule, checked on the real primitives of random networks."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lite import GraphBuilder
from lite.delegates.numba import chains, compiler, schedule
from support.guards import tiny_machine
from support.native import assert_identical, checked_primitives, open_native, recorded_steps
from support.networks import Net, random_network
from support.oracle import run

SETTINGS = st.tuples(st.integers(0, 10_000), st.integers(1, 7), st.sampled_from([1 << 9, 1 << 12, 1 << 20]))


def scheduled(seed, threads, cache_bytes, **options):
    with tiny_machine(cache_bytes), recorded_steps() as steps, mock.patch.object(compiler, "Program"):
        open_native(random_network(seed)[0], threads, **options).allocate_tensors()
    assert steps
    return steps


@given(st.integers(0, 50), st.integers(1, 200), st.integers(1, 300))
def test_a_split_is_even_and_has_no_gap_or_empty_part(start, length, parts):
    spans = chains.split(start, start + length, parts)
    assert [row for span in spans for row in range(*span)] == list(range(start, start + length))
    sizes = [stop - first for first, stop in spans]
    assert (len(spans), min(sizes) > 0, max(sizes) - min(sizes) <= 1) == (min(parts, length), True, True)


@given(st.lists(st.integers(1, 4), min_size=2, max_size=30), st.data())
def test_column_cuts_give_every_task_some_and_leave_none_out(shares, data):
    tasks = data.draw(st.integers(2, len(shares)))
    cuts = schedule._column_cuts(shares, tasks)
    assert (cuts[0], cuts[-1], len(cuts)) == (0, len(shares), tasks + 1)
    assert all(a < b for a, b in itertools.pairwise(cuts))


@given(SETTINGS)
def test_only_the_end_of_a_chain_is_read_by_later_steps(settings):
    available = set()
    for step in scheduled(*settings):
        assert 1 <= step.threads <= min(step.tasks, settings[1])
        inner = set()
        for primitive in step.chain:
            for buffer in (value.buffer for value in primitive.inputs):
                assert buffer in available or buffer in inner or buffer.constant or buffer.outside
            inner.update([primitive.output.buffer] * bool(step.bands))
        assert all(primitive.output.buffer.outside is None for primitive in step.inner)
        available.update(primitive.output.buffer for primitive in step.chain[len(step.inner) :])


@given(SETTINGS)
def test_without_fusion_no_step_spans_two_nodes(settings):
    assert all(len(step.chain) == len(step.nodes) == 1 for step in scheduled(*settings, fuse=False))


@given(SETTINGS, st.data())
def test_rows_tile_the_output_and_read_within_the_inputs(settings, data):
    for primitive in (primitive for step in scheduled(*settings) for primitive in step.chain):
        assert (primitive.row_start(0), primitive.row_start(primitive.rows)) == (0, primitive.output.nbytes)
        start = data.draw(st.integers(0, primitive.rows - 1))
        stop = data.draw(st.integers(start + 1, primitive.rows))
        assert primitive.rows_covering(primitive.row_start(start), primitive.row_start(stop)) == (start, stop)
        for value, (begin, end) in zip(primitive.inputs, primitive.reads(start, stop), strict=True):
            assert 0 <= begin <= end <= value.nbytes


@given(SETTINGS, st.integers(1, 9))
def test_a_window_always_holds_computed_rows_for_all_that_is_read_from_it(settings, bands):
    for step in (step for step in scheduled(*settings) if step.bands):
        held = {}
        for plan in chains.Chain(step.chain).plan(chains.split(0, step.chain[-1].rows, bands)):
            for primitive, (first, fresh, end) in zip(step.chain, plan, strict=True):
                low, high = held.get(primitive.output.buffer, (0, 0))
                begin = primitive.row_start(first)
                assert first == fresh or low <= begin <= primitive.row_start(fresh) <= high
                held[primitive.output.buffer] = (begin, primitive.row_start(end))
                reads = primitive.reads(fresh, end) if fresh < end else []
                for value, (a, b) in zip(primitive.inputs, reads, strict=False):
                    if a < b and value.buffer in held:
                        assert (
                            held[value.buffer][0]
                            <= value.offset + a
                            < value.offset + b
                            <= held[value.buffer][1]
                        )


def test_layers_that_read_one_input_share_a_step():
    net = Net("hybrid")
    x = net.input(1, 256)
    gate, up = (net.dense(x, 1024) for _ in range(2))
    model, x = net.build(
        net.dense(net.binary("MUL", net.binary("MUL", gate, net.unit("LOGISTIC", gate)), up), 256)
    )
    with tiny_machine(1 << 20, 12), recorded_steps() as steps:
        shared = run(open_native(model, 2), x)
    assert [len(step.chain) for step in steps if not step.bands] == [2, 1]
    assert_identical(shared, run(open_native(model), x))


@pytest.mark.parametrize("has_unequal_cores", [False, True])
@pytest.mark.parametrize(("rows", "is_by_rows"), [(240, True), (1, False)])
def test_each_thread_of_a_long_step_ends_on_short_tasks_that_change_no_result(
    rows, is_by_rows, has_unequal_cores
):
    net = Net()
    model, x = net.build(net.dense(net.input(rows, 256), 256 if is_by_rows else 4000))
    with (
        recorded_steps() as steps,
        mock.patch.object(schedule, "has_unequal_cores", lambda: has_unequal_cores),
    ):
        shared = run(open_native(model, 2), x)
    (step,) = steps
    sizes = [stop - start for start, stop in itertools.pairwise(step.cuts)]
    assert (step.threads, len(sizes), bool(step.bands)) == (2, step.tasks, is_by_rows)
    for first, *tails in (sizes[: step.tasks // 2], sizes[step.tasks // 2 :]):
        assert 0 < min(tails) <= max(tails) < first
    assert_identical(shared, run(open_native(model), x))


@pytest.mark.parametrize(("cache_bytes", "threads"), [(512 << 10, 1), (128 << 10, 2)])
def test_a_slight_program_is_shared_only_if_its_weights_overflow_one_cache(cache_bytes, threads):
    graph = GraphBuilder()
    product = graph.add("FULLY_CONNECTED", graph.input((1, 512)), np.ones((128, 512), np.float32))
    with mock.patch.object(schedule, "core_cache_bytes", lambda: cache_bytes), recorded_steps() as steps:
        open_native(graph.build(product), 2).allocate_tensors()
    assert [step.threads for step in steps] == [threads]


def test_the_layers_before_a_slice_of_one_token_join_its_chain_and_so_skip_the_others():
    net = Net()
    y = net.same("TANH", net.dense(net.dense(net.input(1, 64, 32), 512), 512))
    token = net.same("SLICE", y, [0, 5, 0], [1, 1, 512], shape=(1, 1, 512))
    with recorded_steps() as steps:
        checked_primitives(*net.build(net.dense(token, 512)), threads=2)
    assert len(steps) == 1
