"""Products of one row, whose tiles take several panels at once."""

import itertools
import sys

import numpy as np
import pytest

from support.guards import guarded_memory
from support.native import check_each_node, open_native, output_of, start_python
from support.networks import Net
from support.oracle import run


def layer(scheme, depth, channels):
    net = Net(scheme, channels)
    y = net.dense(x := net.input(1, depth), channels, fused_activation_function="RELU")
    return net.build(net.binary("ADD", y, net.dense(x, channels)))


def check_widths(scheme):
    # A depth that fills whole turns of the loop takes the "plain" form of the kernel.
    for depth, channels in itertools.product((37, 40), (*range(8, 200, 8), 33, 111, 1000)):
        with guarded_memory():
            model, x = layer(scheme, depth, channels)
            check_each_node(model, [x])
            alone = run(open_native(model), x)[0]
            among_others = run(open_native(model), np.repeat(x, 7, 0))[0]
        np.testing.assert_array_equal(alone[0], among_others[6])


@pytest.mark.skipif(sys.platform == "win32", reason="the guard pages need mprotect")
@pytest.mark.parametrize("scheme", ["float32", "int8"])
def test_a_row_alone_gives_what_it_gives_among_others_for_any_number_of_panels(scheme):
    output_of(start_python(f"import runpy; runpy.run_path({__file__!r})['check_widths']({scheme!r})"))
