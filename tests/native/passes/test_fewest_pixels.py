import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lite.compiler.ops.layers import Convolution
from support.cases import assert_close, between, pick
from support.native import checked_primitives, open_native
from support.networks import Net
from support.oracle import run, run_reference


def layers(model, *inputs):
    """The pixels and the depth of each layer's source."""
    primitives = checked_primitives(model, *inputs, relative=0.03, steps=2)
    sources = [op.source for op in primitives if isinstance(op, Convolution)]
    return sorted((source.size // source.shape[3], source.shape[3]) for source in sources)


def resized(net, x, height, width, **options):
    shape = (x.shape[0], height, width, x.shape[3])
    return net.same("RESIZE_BILINEAR", x, [height, width], shape=shape, **options)


def joined(net, *images):
    shape = (*images[0].shape[:3], sum(image.shape[3] for image in images))
    return net.same("CONCATENATION", *images, axis=3, shape=shape)


def test_a_layer_goes_before_the_resize_and_its_activation_stays_behind():
    net = Net()
    y = net.conv(resized(net, net.input(2, 3, 4, 32), 6, 8), 5, activation="RELU6")
    assert layers(*net.build(y)) == [(24, 32)]


def test_of_images_side_by_side_each_gets_its_share_of_the_layer():
    net = Net()
    x, coarse = net.input(1, 6, 8, 8), resized(net, net.input(1, 3, 4, 40), 6, 8)
    everywhere = resized(net, net.input(1, 1, 1, 24), 6, 8)
    assert layers(*net.build(net.conv(joined(net, x, coarse, everywhere), 9))) == [(1, 24), (12, 40), (48, 8)]


def test_a_layer_is_not_cut_into_many_shallow_ones():
    net = Net()
    images = [resized(net, net.input(1, 3, 4, 24), 6, 8), *(net.input(1, 6, 8, 2) for _ in range(4))]
    assert layers(*net.build(net.conv(joined(net, *images), 9))) == [(48, 32)]


def test_a_layer_goes_after_the_average():
    net = Net()
    y = net.pool("AVERAGE_POOL_2D", net.conv(net.input(1, 7, 8, 16), 12), 3, 2, "SAME", activation="RELU")
    assert layers(*net.build(y)) == [(16, 16)]


@pytest.mark.parametrize(
    ("scheme", "block"),
    [
        ("int8", lambda net: net.conv(resized(net, net.input(1, 3, 4, 32), 6, 8), 8)),
        ("hybrid", lambda net: net.conv(resized(net, net.input(1, 3, 4, 32), 6, 8), 8)),
        ("float32", lambda net: net.conv(resized(net, net.input(1, 9, 9, 32), 6, 8), 8)),
        ("float32", lambda net: net.conv(resized(net, net.input(1, 3, 4, 32), 6, 8), 8, groups=2)),
        (
            "float32",
            lambda net: net.conv(net.reshape(resized(net, net.input(1, 3, 2, 64), 6, 4), 1, 6, 8, 32), 8),
        ),
        ("float32", lambda net: net.pool("MAX_POOL_2D", net.conv(net.input(1, 6, 8, 32), 16), 2, 2)),
        (
            "float32",
            lambda net: net.pool(
                "AVERAGE_POOL_2D", net.conv(net.input(1, 6, 8, 32), 16, activation="RELU"), 2, 2
            ),
        ),
    ],
)
def test_other_layers_stay_where_they_are(scheme, block):
    net = Net(scheme)
    assert layers(*net.build(block(net))) == [(48, 32)]


@settings(max_examples=40)
@given(st.integers(0, 10_000))
def test_any_mix_of_images_gives_what_the_reference_gives_at_any_batch(seed):
    net = Net(seed=seed)
    rng, height, width = net.rng, between(net.rng, 2, 9), between(net.rng, 2, 9)

    def image():
        x = net.input(1, pick(rng, 1, 2, height), pick(rng, 1, 3, width), between(rng, 8, 40))
        return resized(net, x, height, width, **{pick(rng, "align_corners", "half_pixel_centers"): True})

    images = [image() for _ in range(between(rng, 1, 4))]
    x = joined(net, *images) if len(images) > 1 else images[0]
    y = net.conv(x, between(rng, 1, 20), activation=pick(rng, "NONE", "RELU"))
    y = pick(rng, y, net.pool("AVERAGE_POOL_2D", y, 2, 2, "SAME"))
    model, *inputs = net.build(y, *pick(rng, [], [], [x], images[:1]))
    interpreter = open_native(model)
    for batch in (1, 3, 2):
        batches = [np.concatenate([each * n for n in range(1, batch + 1)]) for each in inputs]
        for ours, theirs in zip(run(interpreter, *batches), run_reference(model, *batches), strict=True):
            assert_close(ours, theirs, relative=1e-5)
