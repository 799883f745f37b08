"""A resized interpreter gives what a new one gives, and does little work for it."""

import gc
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import lite
from lite.compiler import templates
from lite.compiler.lowering import Builder
from lite.compiler.tape import Unrepeatable
from lite.delegates import NumbaDelegate
from lite.delegates.numba import compiler
from lite.delegates.numba.target import find_target
from lite.kernels.definition import FunctionOperator
from support.cases import assert_close, pick, random_array
from support.guards import tiny_machine
from support.native import assert_identical, asymmetric_reference, left_to_numpy, open_native, recorded_steps
from support.networks import SCHEMES, Net
from support.oracle import run, run_reference

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def counted(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def images(scheme="float32"):
    net = Net(scheme)
    x = net.conv(net.input(1, 8, 8, 8), 16, 3, activation="RELU")
    y = net.conv(net.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 16, size=3, padding="VALID")
    return net.build(net.dense(net.mean(net.binary("ADD", x, y), 1, 2), 7))


def sentences():
    """Attention, with positions that are cut to the length, and shapes that the model works out."""
    g, rng = lite.GraphBuilder(), np.random.default_rng(0)
    x = g.input([1, -1, 8])
    shape = g.add("SHAPE", x, dtype="int32")
    table = g.constant(rng.standard_normal((1, 400, 8)).astype(np.float32))
    x = g.add("ADD", x, g.add("SLICE", table, np.zeros(3, np.int32), shape))
    scores = g.add("SOFTMAX", g.add("BATCH_MATMUL", x, x, adj_y=True), beta=1.0)
    mixed = g.add("RESHAPE", g.add("BATCH_MATMUL", scores, x), shape)
    return g.build(g.add("MEAN", mixed, np.array([1], np.int32)), g.add("TANH", mixed))


def sentence(length):
    return np.random.default_rng(length).standard_normal((1, length, 8)).astype(np.float32)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_order_of_shapes_gives_the_results_of_new_interpreters(scheme):
    (model, x), rng = images(scheme), np.random.default_rng(1)
    shapes = [(rng.integers(1, 4), *rng.integers(1, 14, 2), 8) for _ in range(12)]
    interpreter = open_native(model, 2)
    for shape in [*shapes, *shapes[::-1]]:
        value = rng.permutation(np.resize(x, shape).ravel()).reshape(shape)
        (ours,), (fresh,) = run(interpreter, value), run(open_native(model), value)
        assert_close(ours, fresh, relative=1e-5, steps=0)
    assert not left_to_numpy(interpreter)


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (images()[0], [np.ones((2, 11 + n, 30 - n, 8), np.float32) / (n + 1) for n in range(7)]),
        (sentences(), [sentence(length) for length in (13, 29, 14, 100, 37, 21)]),
    ],
    ids=["images", "sentences"],
)
def test_a_new_shape_lowers_nothing_and_a_seen_one_prepares_nothing(model, inputs):
    run(interpreter := open_native(model), inputs[0])
    with counted(Builder, "lower") as lower:
        results = [run(interpreter, value) for value in inputs]
    lower.assert_not_called()
    with counted(FunctionOperator, "_apply_rule") as rule, recorded_steps() as steps:
        again = [run(interpreter, value) for value in inputs]
    assert (rule.call_count, steps, left_to_numpy(interpreter)) == (0, [], [])
    for value, first, second in zip(inputs, results, again, strict=True):
        assert_identical(first, second)
        for ours, theirs in zip(first, run_reference(model, value), strict=True):
            assert_close(ours, theirs, relative=2e-5)


def test_sides_that_were_equal_by_chance_may_differ_later():
    model, _ = images()
    interpreter = open_native(model)
    for shape in [(3, 3, 3, 8), (3, 16, 16, 8), (2, 16, 5, 8), (1, 1, 5, 8), (8, 8, 8, 8), (4, 9, 2, 8)]:
        value = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
        assert_close(run(interpreter, value)[0], run_reference(model, value)[0], relative=5e-5)


def check_shapes(model, shapes):
    """How many nodes were lowered for each."""
    interpreter, counts = open_native(model), []
    for shape in shapes:
        value = np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
        with counted(Builder, "lower") as lower:
            assert_close(run(interpreter, value)[0], run_reference(model, value)[0], relative=2e-5)
        counts.append(lower.call_count)
    assert not left_to_numpy(interpreter)
    return counts


def test_the_number_of_a_convolutions_groups_may_change():
    net = Net()
    model, _ = net.build(net.conv(net.input(1, 5, 5, 2), 12, 3))
    check_shapes(model, [(1, 5, 5, depth) for depth in (4, 6, 8, 2)])


def test_weights_may_depend_on_a_free_side():
    g = lite.GraphBuilder()
    x = g.input([-1, 4])
    count = g.add("CAST", g.add("GATHER", g.add("SHAPE", x, dtype="int32"), np.int32(0)), dtype="float32")
    weights = g.add("MUL", np.arange(12, dtype=np.float32).reshape(3, 4), count)
    check_shapes(g.build(g.add("FULLY_CONNECTED", x, weights, None)), [(rows, 4) for rows in (5, 6, 7)])


def test_an_inlined_subgraph_tells_shapes_of_one_size_apart():
    g = lite.GraphBuilder()
    body = g.subgraph()
    body.output(body.add("SOFTMAX", body.input([-1, -1]), beta=1.0))
    options = {"name": "rows", "decomposition_subgraph_index": body.index}
    model = g.build(g.add("STABLEHLO_COMPOSITE", g.input([-1, -1]), options=options))
    check_shapes(model, [(2, 12), (3, 8), (4, 6), (12, 2)])


@pytest.mark.parametrize("operator", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "MIRROR_PAD", "PAD"])
def test_tables_and_amounts_follow_free_sides(operator):
    g = lite.GraphBuilder()
    x = g.input([1, -1, -1, 3])
    sides = g.add("SHAPE", x, dtype="int32")
    if operator == "MIRROR_PAD":
        operand = [[0, 0], [2, 1], [0, 3], [0, 0]]
    elif operator == "PAD":
        operand = g.add("MUL", g.add("RESHAPE", sides, [4, 1]), np.int32([[0, 0], [0, 1], [1, 0], [0, 0]]))
    else:
        operand = g.add("MUL", g.add("SLICE", sides, [1], [2]), np.int32([2, 3]))
    shapes = [(1, 5, 7, 3), (1, 6, 11, 3), (1, 13, 8, 3), (1, 9, 10, 3), (1, 12, 17, 3)]
    assert check_shapes(g.build(g.add(operator, x, operand)), shapes)[2:] == [0, 0, 0]


@pytest.mark.parametrize(("scheme", "operator"), [("int8", "SQUARE"), ("int16", "TANH")])
def test_a_tabulated_function_lowers_nothing_for_a_new_shape(scheme, operator):
    net = Net(scheme)
    model, x = net.build(net.graph.add(operator, net.input(9, 4), quantization=net.stored(1 / 128, 128)))
    run(interpreter := open_native(model), x[:5])
    with counted(Builder, "lower") as lower:
        assert_identical(run(interpreter, x[:7]), run_reference(model, x[:7]))
    assert (lower.call_count, left_to_numpy(interpreter)) == (0, [])


def test_a_partition_that_cannot_have_a_template_is_lowered_each_time():
    interpreter = open_native(model := sentences())
    with mock.patch.object(templates, "fuse", side_effect=Unrepeatable) as fuse:
        for length in (5, 6, 7):
            assert_close(
                run(interpreter, sentence(length))[1],
                run_reference(model, sentence(length))[1],
                relative=2e-5,
            )
    fuse.assert_called_once()


def test_a_subclass_is_still_asked_about_each_shape():
    class Short(NumbaDelegate):
        def why_not(self, node):
            return "it is long" if node.outputs[0].size > 999 else super().why_not(node)

    interpreter = lite.Interpreter(sentences(), experimental_delegates=[Short()])
    for length, is_native in [(5, True), (6, True), (200, False)]:
        with recorded_steps() as steps:
            run(interpreter, sentence(length))
        assert bool(steps) == is_native


def test_a_shape_that_keeps_coming_gets_chains_and_the_same_result():
    model, _ = images()
    run(interpreter := open_native(model), np.ones((1, 8, 8, 8), np.float32))
    value = np.random.default_rng(0).standard_normal((1, 150, 150, 8)).astype(np.float32)
    with recorded_steps() as early:
        first = run(interpreter, value)
    with recorded_steps() as late:
        for _ in range(compiler._RUNS_BEFORE_CHAINS):
            assert_identical(run(interpreter, value), first)
    assert max(len(step.chain) for step in early) == 1 < max(len(step.chain) for step in late)


def test_nodes_that_are_empty_at_the_placeholder_shape_are_taken_after_a_resize():
    g = lite.GraphBuilder()
    filters = g.constant(np.ones((2, 2, 2, 3), np.float32))
    y = g.add("CONV_2D", g.input([1, -1, -1, 3]), filters, None, padding="VALID", stride_h=1, stride_w=1)
    (interpreter := lite.Interpreter(g.build(g.add("TANH", y)))).allocate_tensors()
    assert left_to_numpy(interpreter)
    assert run(interpreter, np.ones((1, 4, 4, 3), np.float32))[0].shape == (1, 3, 3, 2)
    assert not left_to_numpy(interpreter)


def test_memory_stops_growing_at_the_bound(monkeypatch):
    monkeypatch.setattr(lite.limits, "prepared_bytes", 200_000)
    interpreter, held = open_native(sentences()), []
    for length in range(180, 0, -7):  # so that no kernel is compiled while memory is counted
        run(open_native(sentences()), sentence(length))
    run(interpreter, sentence(400))
    tracemalloc.start()
    try:
        for lengths in (range(2, 60), range(60, 180)):
            for length in (*lengths, 1):
                run(interpreter, sentence(length))
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] < 1.25 * held[0] < 1_000_000


def test_each_node_is_lowered_once_and_no_inlined_subgraph_is_compiled():
    g = lite.GraphBuilder()
    body = g.subgraph()
    body.output(body.add("TANH", body.add("ABS", body.input([4]))))
    x = g.add("NEG", g.input([4]))
    y = g.add("STABLEHLO_COMPOSITE", x, options={"name": "pair", "decomposition_subgraph_index": body.index})
    with counted(Builder, "lower") as lower, counted(compiler.Program, "__init__") as program:
        (result,) = run(lite.Interpreter(g.build(y)), np.ones(4, np.float32))
    assert (lower.call_count, program.call_count) == (4, 1)
    assert_close(result, np.tanh(np.ones(4, np.float32)), relative=1e-6)


def with_a_choice():
    """Layers before an IF whose branches give the same shape only while the two inputs have one."""
    g = lite.GraphBuilder()
    x, other, flag = g.input([-1, 4]), g.input([1, 4]), g.input([], "bool")
    branches = [g.subgraph(), g.subgraph()]
    for index, branch in enumerate(branches):
        branch.output(branch.add("NEG", [branch.input([1, 4]), branch.input([1, 4])][index]))
    chosen = g.tensor([1, 4], "float32")
    layers = g.add("TANH", g.add("MUL", x, x))
    indices = {"then_subgraph_index": branches[0].index, "else_subgraph_index": branches[1].index}
    g.add("IF", flag, layers, other, outputs=[chosen], **indices)
    return g.build(chosen)


def test_a_node_that_is_refused_at_a_new_shape_leaves_the_others_native():
    interpreter, other = open_native(with_a_choice()), np.ones((1, 4), np.float32)
    for rows, left in ((1, []), (0, []), (3, ["IF"]), (2, ["IF"])):
        x = np.full((rows, 4), 0.5, np.float32)
        np.testing.assert_allclose(interpreter(x, other, np.array(True)), -np.tanh(x * x), rtol=1e-5)
        assert left_to_numpy(interpreter) == left


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("batch", [2, 5])
def test_a_new_batch_goes_through_inverted_residuals_image_by_image(scheme, batch):
    net = Net(scheme)
    x = net.conv(net.input(1, 9, 7, 3), 48, 3)
    for stride, dilation in ((1, 1), (1, 2), (2, 1)):
        y = net.conv(net.conv(x, 64, activation="RELU6"), None, 3, stride, dilation, activation="RELU6")
        x = net.conv(y, 48) if stride > 1 else net.binary("ADD", x, net.conv(y, 48))
    model, image = net.build(x)
    run(interpreter := open_native(model, target="portable" if find_target().byte_dot else None), image)
    images = random_array(np.random.default_rng(0), (batch, *image.shape[1:]), net.kind)
    with tiny_machine(1 << 12), recorded_steps() as steps:
        (together,) = run(interpreter, images)
    assert sum(step.is_by_image for step in steps) == 3
    assert_identical(together, [run(interpreter, each[None])[0][0] for each in images])


def test_layers_that_differ_only_in_their_weights_share_a_shape_but_no_folded_value():
    g = lite.GraphBuilder()
    sides = g.add("CAST", g.add("SHAPE", g.input([-1, -1]), shape=[2], dtype="int32"), dtype="float32")
    model = g.build(
        *(g.add("FULLY_CONNECTED", sides, np.float32([[n, 0]]), None, shape=[1, 1]) for n in (1, 2))
    )
    assert [each.item() for each in run(open_native(model), np.zeros((3, 4), np.float32))] == [3, 6]


def test_a_size_that_passes_through_a_scalar_is_still_known_before_the_run():
    """As `tf.signal.frame` is converted. The file has no bytes for the scalar's empty shape."""
    g = lite.GraphBuilder()
    x = g.input([12])
    length = g.add("RESHAPE", g.add("SHAPE", x, dtype="int32", shape=[1]), np.zeros(0, np.int32), shape=[])
    sides = g.add("PACK", g.add("FLOOR_DIV", length, np.int32(4)), np.int32(4), values_count=2, shape=[2])
    model = g.build(g.add("RELU", g.add("RESHAPE", x, sides, shape=[1, 4]), shape=[1, 4]))
    interpreter = open_native(model)
    for size in (12, 20):
        values = np.arange(size, dtype=np.float32) - 5
        np.testing.assert_array_equal(interpreter(values), values.clip(0).reshape(-1, 4))
        assert not left_to_numpy(interpreter)


def test_an_empty_tensor_that_only_a_signature_names_is_an_input():
    g = lite.GraphBuilder()
    x, more = g.input([2]), g.tensor([0], shape_signature=[-1])
    joined = g.add("CONCATENATION", x, more, axis=0, shape=[2])
    g.signature("join", {"x": x, "more": more}, {"joined": joined})
    runner = open_native(g.build(joined)).get_signature_runner()
    assert runner(x=np.float32([1, 2]), more=np.float32([3]))["joined"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("scheme", ["float32", "hybrid"])
def test_a_wide_layer_stays_right_whichever_shape_chose_its_method(scheme, long):
    """Lines, columns and single pixels each take a way of their own."""
    for seed in range(300 if long else 12):
        rng, net = np.random.default_rng(seed), Net(scheme, seed)
        shapes = [(pick(rng, 1, 2), *(pick(rng, 1, 2, 9, 22, 50) for _ in "hw"), 34) for _ in range(4)]
        size, stride = [pick(rng, 1, 3, 3, 5, 4) for _ in "hw"], [pick(rng, 1, 1, 1, 2) for _ in "hw"]
        y = net.new("LEAKY_RELU", net.conv(net.input(*shapes[0]), 33, size, stride), alpha=0.1)
        # The reference quantizes the input of a dynamic-range depthwise layer, and native code does not.
        model, _ = net.build(y if scheme == "hybrid" else net.conv(y, None, pick(rng, 3, 5)))
        interpreter = open_native(model, 2)
        for shape in shapes:
            x = random_array(rng, shape)
            with tiny_machine(1 << 14):
                (actual,) = run(interpreter, x)
            with asymmetric_reference():
                (expected,) = run_reference(model, x)
            assert_close(actual, expected, relative=0.005 if scheme == "hybrid" else 1e-5)
