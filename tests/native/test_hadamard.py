"""Hadamard rotations, as the custom operator and as a dense layer."""

import functools

import numpy as np
import pytest

from lite import GraphBuilder
from lite.delegates.numba.target import runnable_targets
from support.guards import guarded_memory
from support.native import primitive_names

TARGETS = [*(target.name for target in runnable_targets()), "avx512-emulated"]


def sylvester(size):
    return functools.reduce(
        np.kron, [[[1, 1], [1, -1]]] * (size.bit_length() - 1), np.float32([[0.3]])
    ).astype("f4")


def dense(matrix, bias=None, **options):
    g, x = GraphBuilder(), np.random.default_rng(0).normal(size=(5, matrix.shape[1])).astype(np.float32)
    return g.build(g.add("FULLY_CONNECTED", g.input(x.shape), matrix, bias, **options)), x


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("size", [1, 2, 4, 8, 16, 32, 1024])
def test_the_custom_operator_is_native(size, target):
    g, x = GraphBuilder(), np.random.default_rng(0).normal(size=(7, 3 * size)).astype(np.float32)
    model = g.build(g.custom("aeq.hadamard_rotation", g.input(x.shape), options={"hadamard_size": size}))
    with guarded_memory():
        assert primitive_names(model, x, target=target) == ["Hadamard"]


@pytest.mark.parametrize("size", [16, 512])
def test_a_dense_layer_that_spells_one_becomes_it(size):
    assert primitive_names(*dense(sylvester(size))) == ["Hadamard"]


@pytest.mark.parametrize("place", [(0, 0), (1, 1), (0, 31), (31, 0), (31, 31), (13, 22)])
def test_one_other_weight_keeps_it_a_product(place):
    matrix = sylvester(32)
    matrix[place] *= -1
    assert primitive_names(*dense(matrix)) == ["Convolution"]


@pytest.mark.parametrize(
    "case",
    [
        lambda: dense(sylvester(32), np.ones(32, np.float32)),
        lambda: dense(sylvester(32), fused_activation_function="RELU"),
        lambda: dense(sylvester(32)[:16]),
        lambda: dense(np.ascontiguousarray(sylvester(32)[:24, :24])),
    ],
)
def test_so_does_anything_more_or_less(case):
    assert primitive_names(*case()) == ["Convolution"]
