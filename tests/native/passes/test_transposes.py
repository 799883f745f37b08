import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.guards import tiny_machine
from support.native import assert_identical, open_native, primitive_names
from support.networks import Net
from support.oracle import run


def layer_over_time(net, x):
    """As PyTorch's converter spells one, on [batch, channel, time]."""
    batch, channels, length = x.shape
    image = net.transpose(net.reshape(x, batch, channels, 1, length), 0, 2, 3, 1)
    return net.reshape(net.transpose(net.conv(image, channels), 0, 3, 1, 2), *x.shape)


@pytest.mark.parametrize("scheme", ["float32", "int8"])
@pytest.mark.parametrize("operator", ["GELU", "scale"])
def test_an_activation_between_two_layers_needs_no_transposes(scheme, operator):
    net = Net(scheme)
    x = net.transpose(net.dense(net.input(2, 21, 5), 12), 0, 2, 1)
    x = net.new(operator, x) if operator == "GELU" else net.binary("MUL", x, net.constant(12, 1))
    names = primitive_names(*net.build(net.dense(net.transpose(x, 0, 2, 1), 7)), steps=2)
    first, last = (names.index("Convolution"), len(names) - names[::-1].index("Convolution"))
    assert names[first:last].count("Copy") <= (scheme == "int8")  # which may widen the bytes


def test_a_residual_block_is_transposed_only_at_its_ends():
    net = Net()
    x = layer_over_time(net, net.input(1, 16, 30))
    for _ in range(2):
        x = net.binary("ADD", x, layer_over_time(net, net.new("LEAKY_RELU", x, alpha=0.1)))
    assert primitive_names(*net.build(x)) == [
        "Copy",
        *["Convolution", "Elementwise"] * 2,
        "Convolution",
        "Copy",
    ]


def test_nothing_moves_where_that_would_take_more_transposes():
    net = Net()
    y = net.binary("ADD", net.transpose(net.input(9, 20), 1, 0), net.input(20, 9))
    elsewhere = net.transpose(net.input(9, 20), 1, 0)
    assert primitive_names(*net.build(y, elsewhere)) == ["Copy", "Elementwise", "Copy"]


def test_an_operand_that_spans_both_exchanged_axes_is_not_read_as_it_lies():
    net = Net()
    y = net.binary("MUL", net.transpose(net.input(2, 5, 5), 0, 2, 1), net.constant(5, 5))
    assert "Elementwise" in primitive_names(*net.build(net.transpose(y, 0, 2, 1)))


def test_an_operand_that_came_by_another_transpose_is_brought_into_line():
    net = Net()
    x, other = (net.transpose(net.input(5, 5, 5), *order) for order in ((0, 2, 1), (2, 1, 0)))
    y = net.transpose(net.binary("SUB", x, other), 0, 2, 1)
    assert primitive_names(*net.build(y)) == ["Copy", "Elementwise"]


_ORDERS = [(0, 2, 1), (1, 2, 0), (2, 0, 1), (2, 1, 0)]


def tangle(data, shape):
    """Transposes and element-wise operators, of which any may read any earlier value."""
    net = Net(data.draw(st.sampled_from(["float32", "float32", "int8"])))
    values, order = [net.input(*shape)], data.draw(st.sampled_from(_ORDERS))
    middles = st.lists(st.sampled_from(["broadcast", "unary", "binary", "other"]), min_size=1, max_size=3)
    blocks = data.draw(
        st.lists(st.tuples(middles, st.lists(st.just("unary"), max_size=1)), min_size=1, max_size=3)
    )
    for step in (step for middle, end in blocks for step in ("there", *middle, "back", *end)):
        x = values[data.draw(st.sampled_from([-1] * 7 + [len(values) // 2]))]
        match step:
            case "there":
                y = net.transpose(x, *order)
            case "back":
                y = net.transpose(x, *np.argsort(order).tolist())
            case "unary":
                y = net.new("GELU", x)
            case "binary":
                alike = [value for value in values if value.shape == x.shape]
                y = net.binary("SUB", x, alike[data.draw(st.integers(0, len(alike) - 1))])
            case "broadcast":
                sides = [data.draw(st.sampled_from([side, 1])) for side in x.shape]
                y = net.binary("MUL", x, data.draw(st.sampled_from([net.input, net.constant]))(*sides))
            case "other":
                first = net.same("SLICE", x, [0, 0, 0], [1, *x.shape[1:]], shape=(1, *x.shape[1:]))
                y = net.binary("SUB", x, first) if data.draw(st.booleans()) else net.reshape(x, *shape)
        values.append(y)
    return net.build(values[-1], *(value for value in values[1:-1] if data.draw(st.integers(0, 7)) == 7))


@given(st.data(), st.lists(st.sampled_from([3, 4, 4, 9, 1]), min_size=3, max_size=3), st.integers(1, 2))
def test_any_tangle_gives_the_bits_that_it_gives_unfused(data, shape, threads):
    model, *inputs = tangle(data, shape)
    with tiny_machine(1 << 10):
        fused = run(open_native(model, threads), *inputs)
    assert_identical(fused, run(open_native(model, fuse=False), *inputs))


def test_a_resized_model_gives_the_bits_that_it_gives_unfused():
    net = Net()
    x = net.transpose(net.dense(net.input(2, 21, 5), 12), 0, 2, 1)
    x = net.binary("MUL", net.new("GELU", x), net.constant(12, 1))
    model, _ = net.build(net.dense(net.transpose(x, 0, 2, 1), 7))
    fused = open_native(model)
    for batch, length in [(2, 21), (3, 8), (2, 12), (1, 30), (4, 1), (5, 9)]:
        x = net.rng.normal(size=(batch, length, 5)).astype(np.float32)
        assert_identical(run(fused, x), run(open_native(model, fuse=False), x))


@pytest.mark.parametrize("shape", [(131, 9), (9, 131), (260, 257)])
def test_a_transpose_of_several_strips_is_exact(shape):
    net = Net()
    model, x = net.build(net.transpose(net.input(*shape), 1, 0))
    np.testing.assert_array_equal(run(open_native(model), x)[0], x.T)
