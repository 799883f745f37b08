"""Products on AMX. Without its instructions, the rest of the kernel runs round portable code."""

import re
import sys
from unittest import mock

import pytest

from lite.delegates.numba import target
from lite.delegates.numba.calls.declaration import Kernel
from lite.delegates.numba.native.compiler import assembly
from lite.delegates.numba.target import TARGETS, runnable_targets
from support.native import output_of, start_python

SUFFIX = "" if TARGETS["amx"] in runnable_targets() else "-emulated"


@pytest.mark.skipif(sys.platform == "win32", reason="the guard pages need mprotect")
@pytest.mark.parametrize("scheme", ["int8", "hybrid", "float32"])
def test_it_gives_the_results_of_the_vector_kernel_and_stays_in_bounds(scheme, long):
    source = "import sys; from support.amx_trials import main; main(*sys.argv[1:])"
    cases = 300 if long else 12
    tiled = int(output_of(start_python(source, SUFFIX, scheme, cases)).splitlines()[-1])
    assert tiled >= cases // 2


@pytest.mark.parametrize(
    ("kinds", "product"), [(("u8", "i8", "u8"), "tdpbusd"), (("bf16", "bf16", "f32"), "tdpbf16ps")]
)
def test_each_loaded_matrix_serves_two_products(kinds, product):
    text = assembly(Kernel("amx.amx_matmul", (*kinds, 4)), TARGETS["amx"])
    found = re.findall(r"\b(ldtilecfg|tileloadd|tdp\w+|tilerelease)\b", text)
    assert sorted(found) == ["ldtilecfg", *[product] * 8, *["tileloadd"] * 8, "tilerelease"]


@pytest.mark.parametrize(
    ("wanted", "is_granted", "chosen", "requests"),
    [("", True, "amx", 1), ("", False, "avx512-vbmi", 1), ("avx512-vbmi", True, "avx512-vbmi", 0)],
)
def test_the_system_is_asked_unless_another_target_is_wanted(
    wanted, is_granted, chosen, requests, monkeypatch
):
    monkeypatch.setenv("LITE_CPU_TARGET", wanted)
    monkeypatch.setattr("llvmlite.binding.get_process_triple", lambda: "x86_64-unknown-linux-gnu")
    monkeypatch.setattr(target, "_host_features", lambda: frozenset(TARGETS["amx"].features))
    monkeypatch.setattr(target, "_may_use_amx", request := mock.Mock(return_value=is_granted))
    monkeypatch.setattr(target, "_is_runnable", target._is_runnable.__wrapped__)
    assert (target.find_target().name, request.call_count) == (chosen, requests)
