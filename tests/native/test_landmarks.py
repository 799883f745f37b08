"""What the random cases of MediaPipe's landmark operators do not reach."""

import numpy as np
import pytest

from support.cases import random_array, single
from support.guards import guarded_memory
from support.native import checked_primitives


def check(operator, *inputs, **options):
    with guarded_memory():
        checked_primitives(single(operator, *inputs, custom=True, version=2, options=options).model, *inputs)


@pytest.mark.parametrize("shift", [0, 280.3, -1e30, np.inf, np.nan])
def test_a_box_may_lie_on_the_edge_far_from_the_origin_or_nowhere(shift):
    image, transforms = random_array(np.random.default_rng(0), (2, 9, 300, 3)), np.float32([np.eye(4)] * 2)
    transforms[1, 0] = 1.1, 0.3, 0, shift
    with np.errstate(all="ignore"):
        check("TransformTensorBilinear", image, transforms, output_height=10, output_width=20)


@pytest.mark.parametrize(("size", "right"), [(1, 2), (1e-25, 0), (1e25, 0)])
def test_the_line_that_turns_a_box_may_have_any_length_or_none(size, right):
    points = random_array(np.random.default_rng(0), (1, 6, 3))
    points[:, :3] *= size
    options = {"left_rotation_idx": 2, "right_rotation_idx": right, "target_rotation_radians": 0.3}
    options |= {"subset_idxs": [3, 4, 5], "scale_x": 1.5, "scale_y": 2, "output_height": 4, "output_width": 3}
    check("Landmarks2TransformMatrix", points, **options)
