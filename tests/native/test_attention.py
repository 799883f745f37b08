"""Attention as one op: in every spelling and layout, under any mask, against the NumPy kernels."""

import numpy as np
import pytest

from lite import GraphBuilder
from lite.delegates.numba.ops import query_tile
from lite.delegates.numba.passes import staging
from lite.delegates.numba.target import TARGETS, find_target, runnable_targets
from support import oracle
from support.attention import check_attention, random_attention
from support.cases import assert_close
from support.native import (
    assert_identical,
    checked_primitives,
    open_native,
    output_of,
    primitive_names,
    recorded_steps,
    start_python,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_any_spelling_becomes_one_op_that_matches_the_reference(long):
    for seed in range(1000 if long else 48):
        check_attention(seed, is_quick=not long)


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_attends(target):
    for seed in range(100, 160):
        check_attention(
            seed, target=target if TARGETS[target] in runnable_targets() else f"{target}-emulated"
        )


def test_the_kernels_stay_within_their_buffers(long):
    source = """
import sys
from support.attention import check_attention
from support.guards import guarded_memory, tiny_machine
for seed in range(1000, 1000 + int(sys.argv[1])):
    with guarded_memory(), tiny_machine(4096):
        check_attention(seed, is_quick=int(sys.argv[1]) < 100, threads=1 + seed % 3)
"""
    output_of(start_python(source, 1500 if long else 25))


def test_results_do_not_depend_on_the_threads():
    model, inputs = random_attention(0, heads=6, groups=3, rows=75, length=300, mask="causal")
    assert_identical(*(oracle.run(open_native(model, threads), *inputs) for threads in (1, 2)))


def masked_attention(rows, length, depth=8):
    g = GraphBuilder()
    q, k, v, mask = (
        g.input(shape) for shape in ([rows, depth], [length, depth], [length, depth], [rows, length])
    )
    scores = g.add("BATCH_MATMUL", q, k, adj_y=True, shape=[rows, length])
    return g.build(g.add("BATCH_MATMUL", g.add("SOFTMAX", g.add("ADD", scores, mask)), v, shape=q.shape))


@pytest.mark.parametrize("rows", [1, 3, 64])
def test_what_the_mask_hides_is_not_read(rows):
    rng, model = np.random.default_rng(0), masked_attention(rows, 256)
    q, k, v = (rng.normal(size=(count, 8)).astype(np.float32) for count in (rows, 256, 256))
    mask = np.full((rows, 256), -1e4, np.float32)
    mask[:, 64:90] = mask[:, 200] = 0
    (expected,) = oracle.run_reference(model, q, k, v, mask)
    k[:64] = v[:64] = k[96:192] = v[208:] = np.nan
    assert_close(oracle.run(open_native(model), q, k, v, mask)[0], expected, relative=1e-5)


@pytest.mark.parametrize("rows", [2, 64])
@pytest.mark.parametrize("hidden", [-1e4, -1e30, float(np.finfo(np.float32).min), -np.inf])
def test_hidden_keys_count_where_they_can_matter(rows, hidden):
    """In a row that is hidden everywhere, under scores as large as the mask, and where the mask is a NaN."""
    rng, model = np.random.default_rng(0), masked_attention(rows, 80)
    q, k, v = (rng.integers(-3, 4, (count, 8)).astype(np.float32) for count in (rows, 80, 80))
    mask = np.where(np.arange(80) < 5, 0, hidden).astype(np.float32) + np.zeros((rows, 1), np.float32)
    all_hidden, with_nan = mask.copy(), mask.copy()
    all_hidden[1], with_nan[1, 70] = hidden, np.nan
    for inputs in ((q, k, v, all_hidden), (q * 64, k * 64, v, mask), (q, k, v, with_nan)):
        (actual,), (expected,) = oracle.run(open_native(model), *inputs), oracle.run_reference(model, *inputs)
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_free_length_is_followed():
    rng, g = np.random.default_rng(0), GraphBuilder()
    x, mask = g.input([2, -1, 8]), g.input([1, 1, -1])
    shares = g.add("SOFTMAX", g.add("ADD", g.add("BATCH_MATMUL", x, x, adj_y=True), mask))
    native = open_native(model := g.build(g.add("BATCH_MATMUL", shares, x)))
    for length in (3, 40, 8, 1, 77, 40):
        hidden = np.float32(np.where(np.arange(length) <= length // 2, 0, -1e9))
        inputs = rng.normal(size=(2, length, 8)).astype(np.float32), hidden[None, None]
        assert_close(*oracle.run(native, *inputs), *oracle.run_reference(model, *inputs))


def test_a_length_that_fills_its_tiles_compiles_the_kernel_for_the_rest_too():
    source = """
from lite.delegates.numba import code_cache
from native.test_attention import masked_attention
from support.native import open_native
open_native(masked_attention(64, 64)).allocate_tensors()
print(*(kernel.source for kernel, _ in code_cache._addresses))
"""
    assert "attention.attend_few" in output_of(start_python(source)).split()


def test_the_memory_does_not_grow_with_the_square_of_the_length():
    g = GraphBuilder()
    x = g.input([4096, 8])
    shares = g.add("SOFTMAX", g.add("BATCH_MATMUL", x, x, adj_y=True, shape=[4096, 4096]))
    interpreter = open_native(g.build(g.add("BATCH_MATMUL", shares, x, shape=x.shape)))
    interpreter.allocate_tensors()
    assert interpreter.memory_stats().peak_delegate_bytes < 200_000


def test_shares_that_are_wanted_too_are_still_computed():
    g, x = GraphBuilder(), np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
    q = g.input(x.shape)
    shares = g.add("SOFTMAX", g.add("BATCH_MATMUL", q, q, adj_y=True, shape=[5, 5]))
    assert "Softmax" in primitive_names(g.build(g.add("BATCH_MATMUL", shares, q, shape=x.shape), shares), x)


@pytest.mark.parametrize("options", [{}, {"scale": 0.3}, {"logit_cap": 2.0}])
@pytest.mark.parametrize("mask", [None, (2, 1, 5, 19), (19,)])
def test_the_custom_operator_gets_the_same_op(options, mask):
    rng, g = np.random.default_rng(0), GraphBuilder()
    shapes = [(2, 5, 6, 8), (1, 19, 2, 8), (1, 19, 2, 4), *([mask] if mask else [])]
    result = g.custom("odml.scaled_dot_product_attention", *map(g.input, shapes), options=options)
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    assert "Attention" in primitive_names(g.build(result), *inputs)


def test_heads_that_many_queries_read_are_gathered_first_and_give_the_same_result(monkeypatch):
    gathered = 0
    for seed in range(60):
        model, inputs = random_attention(seed, rows=query_tile(find_target()), length=24)
        results, copies = [], []
        for fewest in (1, 10**6):
            monkeypatch.setattr(staging, "_QUERIES_WORTH_A_COPY", fewest)
            with recorded_steps() as steps:
                results.append(oracle.run(open_native(model), *inputs))
            copies.append(sum(part.op.name == "Copy" for step in steps for part in step.chain))
        assert_identical(*results)
        gathered += copies[0] > copies[1]
    assert gathered >= 10


def test_keys_that_a_batch_shares_are_gathered_once():
    rng, g = np.random.default_rng(0), GraphBuilder()
    shapes = [(3, 256, 2, 8), (1, 19, 2, 8), (1, 19, 2, 4)]
    model = g.build(g.custom("odml.scaled_dot_product_attention", *map(g.input, shapes), options={}))
    ops = checked_primitives(model, *(rng.normal(size=shape).astype(np.float32) for shape in shapes))
    (attention,) = (op for op in ops if op.name == "Attention")
    assert (attention.keys.position_stride, attention.keys.value.size) == (8, 19 * 2 * 8)


@pytest.mark.parametrize(
    ("query_size", "key_size", "scale"), [(1e-36, 1e37, 1 / 1024), (2.0**123, 2.0**-125, 64.0)]
)
def test_the_scale_meets_the_products_and_not_their_extreme_factors(query_size, key_size, scale):
    rng, g = np.random.default_rng(0), GraphBuilder()
    shapes = [(64, 8), (150, 8), (150, 8)]
    q, k, v = map(g.input, shapes)
    scores = g.add("MUL", g.add("BATCH_MATMUL", q, k, adj_y=True, shape=[64, 150]), scale)
    model = g.build(g.add("BATCH_MATMUL", g.add("SOFTMAX", scores), v, shape=q.shape))
    sizes = zip(shapes, (query_size, key_size, 1), strict=True)
    inputs = [np.float32(rng.choice([-1, -0.5, 0.5, 1], shape) * size) for shape, size in sizes]
    assert primitive_names(model, *inputs) == ["Attention"]
