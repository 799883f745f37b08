"""Convolutions, matrix products, pooling and their kin: what random cases do not reach."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lite
from lite import Quantization
from lite.kernels import convolution
from support.cases import Operand, constant, make_case, quantized, single
from support.oracle import open_reference, run, run_litert, run_reference
from support.runtime import quantized_layers

HUGE = 2**31 - 1


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def int8(*shape, scale=0.5, zero_point=0, axis=0):
    return quantized(ones(*shape, dtype=np.int8), scale, zero_point, axis)


def results(case):
    return run_reference(case.model, *case.inputs)


def conv(x=None, filters=None, bias=None, operator="CONV_2D", **options):
    x = ones(1, 4, 4, 2) if x is None else x
    filters = ones(3, 2, 2, 2) if filters is None else filters
    return single(operator, x, constant(filters), None if bias is None else constant(bias), **options)


def int8_conv(x=None, filters=None, **options):
    return conv(x or int8(1, 4, 4, 2), filters or int8(3, 2, 2, 2), **options)


def pool(operator="MAX_POOL_2D", x=None, size=2, **options):
    x = ones(1, 4, 4, 2) if x is None else x
    return single(operator, x, filter_height=size, filter_width=size, **options)


def transposed(shape, **options):
    return single("TRANSPOSE_CONV", shape, constant(ones(3, 2, 2, 2)), ones(1, 4, 4, 2), **options)


POOL_2X2 = struct.pack("<10i", 2, 2, 2, 2, 2, 0, 0, 0, 0, 0)

DAMAGED = {
    "has 3 dimensions": lambda: conv(ones(4, 4, 2)),
    "3 channels of .* do not fit": lambda: conv(ones(1, 4, 4, 3)),
    "4 channels of .* do not fit": lambda: conv(ones(1, 4, 4, 4)),  # two groups, but three filters
    "2 channels of .* do not fit": lambda: conv(filters=ones(1, 2, 2, 3), operator="DEPTHWISE_CONV_2D"),
    "one value for each of 3 channels": lambda: conv(bias=ones(2)),
    r"int32\[3\] has a type": lambda: conv(bias=ones(3, dtype=np.int32)),
    r"float32\[3,2,2,2\] has a type": lambda: conv(int8(1, 4, 4, 2)),
    "a stride is 0": lambda: conv(stride_w=0),
    "a dilation is -1": lambda: conv(dilation_h_factor=-1),
    "stride 2,147,483,647 is too large": lambda: conv(stride_h=HUGE),
    "window of 9 cells does not fit": lambda: conv(dilation_h_factor=8, padding="VALID"),
    "fused activation TANH": lambda: conv(fused_activation_function="TANH"),
    "no scale and zero point": lambda: int8_conv(quantization=None),
    "not a positive number": lambda: int8_conv(int8(1, 4, 4, 2, scale=0)),
    "zero point outside -128 to 127": lambda: int8_conv(quantization=(1, 128)),
    "has 2 scales, not one": lambda: int8_conv(int8(1, 4, 4, 2, scale=[1, 2], axis=3), quantization=(1, 0)),
    "zero point other than 0": lambda: int8_conv(filters=int8(3, 2, 2, 2, zero_point=1)),
    "one for each index of axis 0": lambda: int8_conv(filters=int8(3, 2, 2, 2, scale=[1, 2], axis=3)),
    r"shape \[1, 9, 4, 3\] cannot come from": lambda: transposed([1, 9, 4, 3]),
    r"shape \[1, 4, 4, 2\] cannot come from": lambda: transposed([1, 4, 4, 2]),
    r"shape must be \[4\]": lambda: transposed([4, 4]),
    "a stride is -1": lambda: transposed(np.int32([1, 4, 4, 3]), stride_h=-1),
    "rows of 4 values": lambda: single("FULLY_CONNECTED", ones(2, 3), constant(ones(5, 4))),
    "cannot be multiplied": lambda: single("BATCH_MATMUL", ones(2, 3, 4), ones(3, 4, 5)),
    "a filter size is 0": lambda: pool(size=0),
    r"int8\[1,4,4,2\] has a type": lambda: pool("L2_POOL_2D", int8(1, 4, 4, 2)),
    "cannot be resized to 0x3": lambda: single("RESIZE_BILINEAR", ones(1, 2, 2, 1), [0, 3]),
    "over the limit": lambda: single("RESIZE_NEAREST_NEIGHBOR", ones(1, 2, 2, 1), [HUGE, HUGE]),
    "exclude each other": lambda: single(
        "RESIZE_BILINEAR", ones(1, 2, 2, 1), [3, 3], align_corners=True, half_pixel_centers=True
    ),
    "scale 1/256 and the zero point -128": lambda: single("SOFTMAX", int8(3)),
    "beta is nan": lambda: single("SOFTMAX", ones(3), beta=float("nan")),
    "scale 1/128": lambda: single("L2_NORMALIZATION", int8(3)),
    "radius is -1": lambda: single("LOCAL_RESPONSE_NORMALIZATION", ones(1, 1, 1, 2), radius=-1),
    "num_bits is 40": lambda: single("FAKE_QUANT", ones(3), min=0.0, max=1.0, num_bits=40),
    r"int8\[3\] has no scale": lambda: single("DEQUANTIZE", ones(3, dtype=np.int8)),
    "options have 2 bytes": lambda: single(
        "MaxUnpooling2D", *[ones(1, 1, 1, 1)] * 2, custom=True, options=b"ab"
    ),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_node_is_refused_when_allocating(cause):
    interpreter = open_reference(DAMAGED[cause]().model)
    with pytest.raises(lite.LiteError, match=f"(?s)node 0 .*{cause}"):
        interpreter.allocate_tensors()


@pytest.mark.parametrize("wrong", [-1, 3])
def test_an_id_outside_the_table_is_an_error_and_the_next_run_works(wrong):
    table = constant(np.float32([[0, 1], [2, 3], [4, 5]]))
    interpreter = open_reference(single("EMBEDDING_LOOKUP", np.int32([0]), table).model)
    with pytest.raises(lite.NodeError, match=f"id {wrong} is out of range"):
        run(interpreter, np.int32([wrong]))
    assert run(interpreter, np.int32([2]))[0].tolist() == [[4, 5]]


@pytest.mark.parametrize("wrong", [-1, 4, np.nan])
def test_an_unpooling_index_outside_the_window_is_an_error(wrong):
    x = ones(1, 1, 1, 1)
    with pytest.raises(lite.NodeError, match="outside the 2x2 window"):
        results(single("MaxUnpooling2D", x, x * wrong, custom=True, options=POOL_2X2))


def test_per_channel_scales_do_not_survive_a_resize_of_their_axis():
    interpreter = open_reference(single("DEQUANTIZE", int8(2, scale=[1, 2])).model)
    with pytest.raises(lite.NodeError, match="does not fit its 2 scales"):
        run(interpreter, ones(3, dtype=np.int8))


def test_windows_far_larger_than_the_image_cost_no_more_than_the_image():
    x = np.float32([1, 2, 3, 6]).reshape(1, 2, 2, 1)
    assert results(pool("AVERAGE_POOL_2D", x, size=2**30))[0].ravel().tolist() == [3] * 4
    assert results(pool("MAX_POOL_2D", x, size=2**29, stride_h=2**29, stride_w=2**29))[0].item() == 6
    spread = conv(x, ones(1, 3, 3, 1), dilation_h_factor=2**28, dilation_w_factor=2**28)
    assert_array_equal(results(spread)[0], x)  # only the middle tap meets the image


EMPTY = [
    (lambda x: conv(x), (0, 4, 4, 3)),
    (lambda x: conv(x, ones(1, 2, 2, 2), operator="DEPTHWISE_CONV_2D"), (0, 4, 4, 2)),
    (lambda x: conv(x, int8(3, 2, 2, 2)), (0, 4, 4, 3)),
    (lambda x: int8_conv(int8(*x.shape)), (0, 4, 4, 3)),
    (lambda x: single("TRANSPOSE_CONV", [0, 4, 4, 3], constant(ones(3, 2, 2, 2)), x), (0, 4, 4, 3)),
    (lambda x: single("FULLY_CONNECTED", x, constant(ones(5, 2))), (0, 5)),
    (lambda x: single("BATCH_MATMUL", x, ones(2, 5)), (0, 4, 4, 5)),
    (lambda x: pool("AVERAGE_POOL_2D", x), (0, 4, 4, 2)),
    (lambda x: single("RESIZE_BILINEAR", x, [5, 6]), (0, 5, 6, 2)),
    (lambda x: single("RESIZE_NEAREST_NEIGHBOR", x, [5, 6]), (0, 5, 6, 2)),
    (lambda x: single("SOFTMAX", x.T), (2, 4, 4, 0)),
    (lambda x: single("L2_NORMALIZATION", x), (0, 4, 4, 2)),
    (lambda x: single("LOCAL_RESPONSE_NORMALIZATION", x.T), (2, 4, 4, 0)),
    (lambda x: single("QUANTIZE", x, dtype="int8", quantization=(1, 0)), (0, 4, 4, 2)),
]


@pytest.mark.parametrize(("make", "shape"), EMPTY)
def test_an_empty_input_gives_an_empty_output(make, shape):
    assert results(make(ones(0, 4, 4, 2)))[0].shape == shape


def test_a_sum_of_nothing_leaves_the_bias():
    case = single("FULLY_CONNECTED", ones(2, 0), ones(3, 0), [1.0, 2.0, 3.0])
    assert results(case)[0].tolist() == [[1, 2, 3]] * 2


def test_integer_sums_beyond_the_precision_of_float32_are_exact():
    # The products cancel, apart from the last, which a float32 sum of 2**26 would lose.
    half = np.full(2048, 127, np.int8)
    weights = quantized(np.concatenate([half, [1], -half], dtype=np.int8)[None], 1)
    x = quantized(np.concatenate([half, [-127], half], dtype=np.int8)[None], 1, -128)
    assert results(single("FULLY_CONNECTED", x, constant(weights), quantization=(1, 0)))[0].item() == 1


def test_a_convolution_in_several_batches_of_taps_matches_litert(monkeypatch):
    monkeypatch.setattr(convolution, "_PATCH_ELEMENTS", 1000)
    for seed in range(20):
        make_case("CONV_2D", seed).check()


def test_a_channel_of_weights_may_have_a_scale_of_zero():
    case = int8_conv(int8(1, 1, 1, 2), int8(2, 1, 1, 2, scale=[0, 2]), bias=np.int32([0, 0]))
    assert results(case)[0].ravel().tolist() == [0, 4]


def test_hybrid_weights_marked_uint8_hold_signed_bytes():
    weights = quantized(np.int8([[-127, 64]]).view(np.uint8), 0.5)
    single("FULLY_CONNECTED", np.float32([[1, -0.25]]), constant(weights)).check()


def test_a_hybrid_product_with_several_batch_dimensions_scales_each_row_by_its_own_range():
    x = np.arange(1, 13, dtype=np.float32).reshape(2, 3, 2, 1)  # a row of one value is quantized exactly
    assert_allclose(results(single("BATCH_MATMUL", x, constant(int8(1, 1, scale=2))))[0], 2 * x, rtol=1e-6)


def test_blockwise_weights_keep_the_fused_activation():
    weights = Operand(
        np.int8([[1, 1, 2, 2], [1, 1, -2, -2]]), Quantization([[1, 2]] * 2, 0, 1, 2), type="int4"
    )
    case = single("FULLY_CONNECTED", ones(1, 4), constant(weights), fused_activation_function="RELU")
    assert_allclose(results(case)[0], [[10, 0]], rtol=1e-6)


def test_an_8_bit_softmax_over_thousands_of_classes_does_not_overflow():
    x = np.zeros((2, 8192), np.int8)
    x[1, 0] = 127  # exp(9) is as much as all the others together, within a percent
    y = results(single("SOFTMAX", quantized(x, 9 / 127), quantization=(1 / 256, -128)))[0].astype(int) + 128
    assert y.sum(1).tolist() == [0, 127]


@pytest.mark.parametrize("classes", [4095, 4097, 6000, 20_000, 250_000])
@pytest.mark.parametrize(("dtype", "top"), [(np.int8, 127), (np.uint8, 255)])
def test_an_8_bit_log_softmax_over_thousands_of_classes_does_not_overflow(classes, dtype, top):
    case = single("LOG_SOFTMAX", quantized(ones(1, classes, dtype=dtype), 0.1), quantization=(1 / 16, top))
    assert np.unique(results(case)[0]).tolist() == [top - round(16 * np.log(classes))]


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_quantized_product_takes_a_scale_for_each_column(dtype):
    x, y = quantized(ones(1, 1, 4, dtype=dtype), 1), constant(int8(1, 4, 3, scale=[1, 2, 3], axis=2))
    assert results(single("BATCH_MATMUL", x, y, quantization=(1, 0)))[0].tolist() == [[[4, 8, 12]]]


def test_hybrid_weights_of_minus_128_keep_their_sign():
    weights = constant(quantized(np.full((1, 32), -128, np.int8), 1))
    assert_allclose(results(single("FULLY_CONNECTED", -ones(1, 32), weights))[0], [[4096]], rtol=1e-6)


def test_an_int4_table_may_have_rows_of_odd_length():
    graph, rows = lite.GraphBuilder(), np.arange(-7, 8, dtype=np.int8).reshape(3, 5)
    table = graph.constant(rows, "int4", quantization=Quantization(1, 0))
    model = graph.build(graph.add("EMBEDDING_LOOKUP", graph.input([2], "int32"), table, dtype="float32"))
    assert_array_equal(run_reference(model, np.int32([1, 2]))[0], rows[1:])


def test_the_mediapipe_transposed_convolution_follows_a_resize():
    filters, bias, options = constant(ones(1, 2, 2, 1)), [0.5], struct.pack("<3i", 1, 2, 2)
    operands = (ones(1, 2, 2, 1), filters, bias)
    case = single("Convolution2DTransposeBias", *operands, custom=True, options=options, shape=[1, 4, 4, 1])
    assert_array_equal(results(case)[0], run_litert(case.model, *case.inputs, resolver="AUTO")[0])
    assert_array_equal(run_reference(case.model, ones(2, 3, 1, 1))[0], 1.5 * ones(2, 6, 2, 1), strict=True)


def test_mediapipe_pooling_and_unpooling_match_xnnpack():
    shape, pooled = [1, 4, 6, 3], [1, 2, 3, 3]
    graph = lite.GraphBuilder()
    pair = graph.custom(
        "MaxPoolingWithArgmax2D", graph.input(shape), options=POOL_2X2, shape=pooled, outputs=2
    )
    model = graph.build(graph.custom("MaxUnpooling2D", *pair, options=POOL_2X2, shape=shape))
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert_array_equal(run_reference(model, x)[0], run_litert(model, x, resolver="AUTO")[0])


def test_the_reference_kernels_round_as_litert_s_do():
    model, x = quantized_layers()
    np.testing.assert_array_equal(open_reference(model)(x), run_litert(model, x)[0], strict=True)


def test_a_landmark_that_the_input_lacks_is_an_error():
    options = {
        "subset_idxs": [0, 4],
        "left_rotation_idx": 0,
        "right_rotation_idx": 1,
        "scale_x": 1,
        "scale_y": 1,
    }
    options |= {"output_height": 2, "output_width": 2}
    points = np.zeros((1, 4, 3), np.float32)
    with pytest.raises(lite.NodeError, match="name landmark 4"):
        run_reference(
            single("Landmarks2TransformMatrix", points, custom=True, version=2, options=options).model, points
        )


def test_a_box_that_is_not_a_number_is_cut_out_as_zeros():
    inputs = np.ones((1, 3, 3, 1), np.float32), np.full((1, 4, 4), np.nan, np.float32)
    options = {"output_height": 2, "output_width": 2}
    case = single("TransformTensorBilinear", *inputs, custom=True, version=2, options=options)
    assert_array_equal(run_reference(case.model, *inputs)[0], np.zeros((1, 2, 2, 1)))
