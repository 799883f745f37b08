"""8-bit products that add up in 16 bits give the very sums of the plain kernel."""

import sys

import numpy as np
import pytest

from lite.delegates.numba.calls.declaration import Kernel
from lite.delegates.numba.native.compiler import assembly
from lite.delegates.numba.target import TARGETS, runnable_targets
from support.native import assert_identical, checked_primitives, open_native, output_of, start_python
from support.networks import Net
from support.oracle import run
from support.sifting_trials import never, without_plain_kernel

AVX2, AVX512 = (
    name if TARGETS[name] in runnable_targets() else f"{name}-emulated" for name in ("avx2", "avx512")
)
TRIALS = "import sys; from support.sifting_trials import main; main(*sys.argv[1:])"


@pytest.mark.skipif(sys.platform == "win32", reason="the guard pages need mprotect")
@pytest.mark.parametrize(("target", "quick_count"), [(AVX2, 240), (AVX512, 3)])
def test_every_length_of_group_is_exact_and_stays_in_bounds(target, quick_count, long):
    count = 3000 if long else quick_count
    assert int(output_of(start_python(TRIALS, target, count)).split()[-1]) >= count // 2


def wide_layer(scheme):
    net = Net(scheme)
    return net.build(net.dense(net.input(20, 256), 256))


@pytest.mark.parametrize("scheme", ["int8", "uint8", "hybrid"])
def test_a_calm_source_is_sifted_and_a_wild_one_is_left_to_the_plain_kernel(scheme):
    model, wild = wide_layer(scheme)
    checked_primitives(model, wild, target=AVX2, relative=0.03)
    with never():
        plain = open_native(model, target=AVX2)
        plain.allocate_tensors()
    zero_point = plain.get_input_details()[0]["quantization"][1]
    calm = (zero_point + (wild.astype(float) - zero_point) / 8).astype(wild.dtype)
    calm[:, :2] = wild.min(), wild.max()
    with without_plain_kernel():
        sifted = open_native(model, target=AVX2)
        assert_identical(run(sifted, calm), run(plain, calm))
        assert not np.array_equal(run(sifted, wild), run(plain, wild))
    both = open_native(model, target=AVX2)
    for x in (calm, wild, calm, np.concatenate([calm[:15], wild[15:]])):
        assert_identical(run(both, x), run(plain, x))


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_no_number_leaves_the_others_alone(odd):
    model, x = wide_layer("hybrid")
    x = np.float32(x**9)
    x[[0, 7], 5] = odd
    with never():
        expected = run(open_native(model, target=AVX2), x)
    assert_identical(run(open_native(model, target=AVX2), x), expected)


def test_avx512_multiplies_whole_vectors_of_bytes():
    text = assembly(Kernel("sifted_matmul.sifted_matmul", ("u8",)), TARGETS["avx512"])
    assert sum("vpmaddubsw" in line and "zmm" in line for line in text.splitlines()) >= 6 * 48
