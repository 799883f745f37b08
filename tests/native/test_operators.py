"""One operator at a time, natively and on the reference kernels."""

import numpy as np
import pytest

from lite import Quantization
from lite.compiler.expressions import Operation
from lite.compiler.ops.elementwise import Lanewise
from lite.compiler.values import Value
from lite.delegates.numba.backend import CpuBackend
from lite.delegates.numba.target import find_target
from support.cases import assert_close, check_each, constant, quantized, seeds, single
from support.native import (
    check_each_node,
    claimed_seeds,
    left_to_numpy,
    native_operators,
    open_native,
    primitive_names,
    relative_tolerance,
)
from support.networks import SCHEMES, Net
from support.oracle import open_litert, open_reference

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 1.5, 2.5, 1e-30, 88, -88, 100, -100, 1e7])


def both_ways(case):
    """The only output from native code, and from the reference."""
    (ours,), (theirs,) = case.run(native := open_native(case.model)), case.run(open_reference(case.model))
    assert not left_to_numpy(native)
    return ours, theirs


def every_byte(kind, *shape):
    return np.random.default_rng(0).integers(256, size=shape).astype(kind)


@pytest.mark.parametrize("operator", native_operators())
def test_random_cases_match_the_reference(operator, long):
    def check(case):
        reference = open_reference(case.model)
        actual, expected = case.run(native := open_native(case.model)), case.run(reference)
        assert not left_to_numpy(native)
        relative = max(case.relative, *map(relative_tolerance, reference.subgraphs[0].nodes))
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs, relative=relative, absolute=case.absolute, steps=max(case.steps, 1))

    check_each(operator, claimed_seeds(operator, len(seeds(long))), check)


@pytest.mark.parametrize(
    "operator",
    [
        *(
            "ABS",
            "CEIL",
            "COS",
            "ELU",
            "EXP",
            "FLOOR",
            "HARD_SWISH",
            "LOG",
            "LOGISTIC",
            "NEG",
            "RELU",
            "RELU6",
        ),
        *("ROUND", "RSQRT", "SIN", "SQRT", "SQUARE", "TANH"),
    ],
)
def test_each_special_value_gives_what_the_reference_gives(operator):
    np.testing.assert_allclose(*both_ways(single(operator, SPECIAL)), rtol=1e-5, atol=1e-37)


def test_each_value_of_the_logistic_curve_has_six_digits():
    x = np.linspace(-12, 20, 100_001, dtype=np.float32)
    ours, _ = both_ways(single("LOGISTIC", x))
    np.testing.assert_allclose(ours, 1 / (1 + np.exp(-x.astype(float))), rtol=1e-6)
    assert (ours.max(), both_ways(single("LOGISTIC", np.float32([0])))[0].item()) == (1, 0.5)


def test_an_operation_that_a_kind_lacks_is_refused():
    x = Value.new((4,), "i16")
    reason = CpuBackend(find_target(None)).why_not(Lanewise(operation=Operation.ADD, x=x, y=x, output=x))
    assert reason == "there is no native ADD for this type"


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"])
def test_arithmetic_on_special_values_is_exact(operator):
    ours, theirs = both_ways(single(operator, SPECIAL[:, None], SPECIAL))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-38)  # denormals count as zero


@pytest.mark.parametrize("exponent", [2, 3])
def test_squares_and_cubes_are_native(exponent):
    ours, _ = both_ways(single("POW", np.float32([-2, 3]), float(exponent)))
    assert ours.tolist() == [(-2) ** exponent, 3**exponent]


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("operator", "operands", "options"),
    [
        ("SOFTMAX", [], {"beta": 1.0}),
        ("LOG_SOFTMAX", [], {}),
        ("L2_NORMALIZATION", [], {}),
        ("MEAN", [[1]], {}),
        ("FULLY_CONNECTED", [constant(np.ones((3, 5), np.float32)), None], {}),
    ],
)
def test_a_value_that_is_not_finite_spoils_only_its_own_row(operator, operands, options, poison):
    x = np.arange(45, dtype=np.float32).reshape(9, 5)
    x[4, 0] = poison
    ours, theirs = both_ways(single(operator, x, *operands, **options))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", ["float32", "int8", "uint8"])
@pytest.mark.parametrize(("operator", "peak"), [("ARG_MAX", 9), ("ARG_MIN", 0)])
def test_the_first_of_equal_extremes_wins(operator, peak, kind):
    x = np.where(np.triu(np.ones((37, 37))), peak, 5).astype(kind)  # row n peaks from column n on
    ours, _ = both_ways(single(operator, x if kind == "float32" else quantized(x, 0.5), 1))
    assert ours.tolist() == list(range(37))


def test_arg_max_gives_a_place_in_the_row_whatever_the_row_holds():
    x = np.float32([[np.nan] * 3, [-np.inf] * 3, [1, np.inf, np.inf], [1, np.inf, np.nan]])
    assert both_ways(single("ARG_MAX", x, 1))[0].tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("width", [1, 5, 16, 37])
@pytest.mark.parametrize(
    ("operator", "operands", "options"),
    [
        *((name, [axes], {}) for name in ("REDUCE_MAX", "REDUCE_MIN") for axes in ([3], [2], [1, 3])),
        *((name, [axis], {}) for name in ("ARG_MAX", "ARG_MIN") for axis in (2, 3)),
        *(
            ("MAX_POOL_2D", [], {"filter_height": side, "filter_width": side, "padding": "VALID"})
            for side in (2, 6)
        ),
    ],
)
def test_an_extreme_keeps_a_nan_wherever_it_lies(operator, operands, options, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9, 6, 6, width)).astype(np.float32)
    x[rng.random(x.shape) < 0.03] = np.nan
    np.testing.assert_array_equal(*both_ways(single(operator, x, *operands, **options)))


@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_a_dynamic_range_layer_does_not_hide_a_nan(kind):
    x = np.ones((5, 40), np.float32)
    x[2, 33] = np.nan
    weights = constant(quantized(np.ones((3, 40), np.int8), 0.5), kind)
    ours, _ = both_ways(single("FULLY_CONNECTED", x, weights, None))
    np.testing.assert_allclose(ours, [[20] * 3] * 2 + [[np.nan] * 3] + [[20] * 3] * 2, rtol=1e-5)


@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"])
@pytest.mark.parametrize("scales", [0.01, np.linspace(0.01, 0.02, 64)], ids=["per tensor", "per channel"])
def test_a_dynamic_range_layer_is_as_close_to_floats_as_xnnpack(operator, scales):
    rng, is_image = np.random.default_rng(0), operator == "CONV_2D"
    x = rng.random((32, 1, 1, 256) if is_image else (32, 256), np.float32)
    weights = rng.integers(-127, 128, (64, 256)).astype(np.int8)
    stored = constant(quantized(weights[:, None, None] if is_image else weights, np.broadcast_to(scales, 64)))
    if operator == "BATCH_MATMUL":
        case = single(operator, x, stored, adj_y=True)
    else:
        case = single(operator, x, stored, constant(np.zeros(64, np.float32)))
    exact = x.reshape(32, 256).astype(np.float64) @ weights.T * scales
    (ours,), (theirs,) = case.run(open_native(case.model)), case.run(open_litert(case.model, "AUTO"))
    assert np.std(ours.reshape(32, 64) - exact) <= 1.05 * np.std(theirs.reshape(32, 64) - exact)


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16"])
def test_quantizing_saturates(kind):
    x, limits = np.float32([np.inf, 3e38, 1e7, -1e7, -3e38, -np.inf]), np.iinfo(kind)
    ours, _ = both_ways(single("QUANTIZE", x, dtype=kind, quantization=(0.1, 0)))
    assert ours.tolist() == [limits.max] * 3 + [limits.min] * 3


# These often land half way between two steps, and a finer QUANTIZE after them would magnify the choice.


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@pytest.mark.parametrize(("size", "padding"), [(2, "VALID"), (3, "SAME"), (4, "SAME"), (6, "VALID")])
def test_average_pooling_rounds_exactly_as_the_reference(kind, size, padding):
    options = {"filter_height": size, "filter_width": size, "stride_h": 1, "stride_w": 1, "padding": padding}
    x = quantized(every_byte(kind, 4, 6, 6, 99), 0.1, 3)
    np.testing.assert_array_equal(*both_ways(single("AVERAGE_POOL_2D", x, **options)))


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@pytest.mark.parametrize("half_pixel_centers", [False, True])
def test_doubling_an_image_rounds_exactly_as_the_reference(kind, half_pixel_centers):
    x = quantized(every_byte(kind, 1, 5, 6, 19), 0.1, 3)
    case = single("RESIZE_BILINEAR", x, [10, 12], half_pixel_centers=half_pixel_centers)
    np.testing.assert_array_equal(*both_ways(case))


@pytest.mark.parametrize(
    ("operator", "kind"),
    [("EXP", "int8"), ("LOG", "int8"), ("RSQRT", "int8"), ("GELU", "int16"), ("LOG", "int16")],
)
def test_a_tabulated_function_equals_the_reference_at_every_value(operator, kind):
    limits, zero_point = np.iinfo(kind), -128 * (kind == "int8")
    x = quantized(np.arange(limits.min, limits.max + 4).astype(kind), 4 / limits.max, zero_point)
    np.testing.assert_array_equal(*both_ways(single(operator, x)))


@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_comparing_bytes_with_a_constant_is_native_and_exact(kind):
    x, threshold = (
        quantized(np.arange(259).astype(kind), 0.03, 9),
        constant(quantized(np.ones((), kind), 0.7)),
    )
    for operands in ((x, threshold), (threshold, x)):
        np.testing.assert_array_equal(*both_ways(single("GREATER", *operands)), strict=True)


@pytest.mark.parametrize("scheme", ["float32", "int8"])
@pytest.mark.parametrize("channels", [5, 15])
def test_a_group_for_each_channel_is_a_depthwise_convolution(scheme, channels):
    net = Net(scheme)
    y = net.conv(net.input(2, 9, 8, 5), channels, (3, 7), stride=(2, 1), groups=5)
    assert "Depthwise" in primitive_names(*net.build(y))


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("units", [255, 256, 583])
def test_one_row_gives_what_it_gives_among_others(scheme, units):
    net = Net(scheme)
    y = net.binary("ADD", net.dense(net.input(3, 37), units), net.input(3, units))
    model, x, residual = net.build(net.binary("PRELU", y, net.constant(units)))
    check_each_node(model, [x, residual])
    interpreter = open_native(model)
    np.testing.assert_array_equal(interpreter(x, residual)[1:2], interpreter(x[1:2], residual[1:2]))


def _is_claimed(case):
    (interpreter := open_native(case.model)).allocate_tensors()
    return not left_to_numpy(interpreter)


def _at_wild_scales(rng, operator, kind, octaves):
    def scales():
        scale = 2 ** rng.uniform(-octaves, octaves) * 8 / 256 ** np.dtype(kind).itemsize
        return Quantization(scale, 0 if kind == "int16" else int(np.iinfo(kind).min + rng.integers(256)))

    def operand(*shape):
        limits, quantization = np.iinfo(kind), scales()
        array = rng.integers(limits.min, limits.max, shape, kind, endpoint=True)
        return quantized(array, quantization.scale, quantization.zero_point)

    others = {
        **{name: [operand(32, 32)] for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "BATCH_MATMUL")},
        **{name: [[1]] for name in ("MEAN", "SUM")},
        "FULLY_CONNECTED": [constant(quantized(every_byte("int8", 9, 32).clip(-127), 0.002)), None],
    }
    fixed = {"LOG_SOFTMAX": Quantization(1 / 16, 127), "L2_NORMALIZATION": Quantization(1 / 128, 0)}
    quantization = fixed.get(operator) or scales()
    return single(operator, operand(32, 32), *others.get(operator, []), quantization=quantization)


@pytest.mark.parametrize("kind", ["int8", "int16"])
@pytest.mark.parametrize(
    "operator",
    [
        *("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "BATCH_MATMUL", "FULLY_CONNECTED", "MEAN", "SUM"),
        *("QUANTIZE", "RELU6", "ABS", "HARD_SWISH", "GELU"),
    ],
)
def test_at_any_scales_a_result_is_within_one_step_or_is_left_to_numpy(operator, kind, long):
    rng = np.random.default_rng(0)
    cases = [_at_wild_scales(rng, operator, kind, octaves) for octaves in (2, 5, 9, 12) * (50 if long else 4)]
    claimed = [case for case in cases if _is_claimed(case)]
    assert len(claimed) >= len(cases) // 4
    for case in claimed:
        check_each_node(case.model, case.inputs)


@pytest.mark.parametrize(
    "operator", ["ADD", "MUL", "MEAN", "RELU", "TANH", "QUANTIZE", "SOFTMAX", "MAX_POOL_2D"]
)
def test_the_tiny_scales_of_a_dead_branch_stay_native(operator):
    x, scale = quantized(every_byte("int8", 1, 4, 4, 8), 1e-25, -7), 1e-25
    operands = {"ADD": [x], "MUL": [quantized(x.array, 0.01)], "MEAN": [[1]]}.get(operator, [])
    usual = {"TANH": (1 / 128, 0), "SOFTMAX": (1 / 256, -128), "MAX_POOL_2D": (scale, -7)}
    options = {"SOFTMAX": {"beta": 1.0}, "MAX_POOL_2D": {"filter_height": 2, "filter_width": 2}}.get(
        operator, {}
    )
    case = single(operator, x, *operands, quantization=usual.get(operator, (3 * scale, 5)), **options)
    assert_close(*both_ways(case), steps=1)


@pytest.mark.parametrize("operator", ["LOG_SOFTMAX", "L2_NORMALIZATION"])
def test_normalising_bytes_is_within_one_step_at_any_scale(operator, long):
    rng = np.random.default_rng(0)
    for octaves in (2, 5, 9, 12) * (50 if long else 4):
        case = _at_wild_scales(rng, operator, "int8", octaves)
        assert_close(*both_ways(case), steps=1)


@pytest.mark.parametrize(
    ("operator", "kind", "scales"),
    [
        ("SUB", "int8", (3e4, 7e-8, 4e-8)),
        ("ADD", "int16", (1, 1, 1e-3)),
        ("SQUARED_DIFFERENCE", "uint8", (0.5, 0.02, 0.004)),
    ],
)
def test_steps_too_fine_for_the_operands_come_from_a_table_or_from_numpy(operator, kind, scales):
    operands = (quantized(np.ones(4, kind), scale) for scale in scales[:2])
    case = single(operator, *operands, quantization=(scales[2], 0))
    case.run(interpreter := open_native(case.model))
    assert left_to_numpy(interpreter) == [operator] * (kind == "int16")
