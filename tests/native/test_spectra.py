import numpy as np
import pytest

import lite
from support.cases import constant, random_array, single
from support.native import open_native, primitive_names
from support.stateful import assert_runs_agree


@pytest.mark.parametrize("rows", [1, 9, 70])
@pytest.mark.parametrize(
    ("columns", "length"), [(2, 2), (4, 4), (1, 8), (400, 512), (37, 16), (33, 64), (999, 1024)]
)
def test_the_transform_is_within_a_rounding_of_the_reference(rows, columns, length):
    x = random_array(np.random.default_rng(0), (rows, 1, columns))
    assert_runs_agree(
        single("RFFT2D", x, [1, length], dtype="complex64").model, [[x]], relative=1e-7, threads=2
    )


@pytest.mark.parametrize("lengths", [[1, 12], [2, 8], [1, 1]])
def test_other_transforms_are_left_to_the_reference_kernel(lengths):
    x = random_array(np.random.default_rng(0), (3, 1, 8))
    assert_runs_agree(single("RFFT2D", x, lengths, dtype="complex64").model, [[x]], leaves=["RFFT2D"])


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_magnitudes_neither_overflow_nor_vanish(size):
    x = random_array(np.random.default_rng(0), (5, 7), "complex64") * np.float32(size)
    assert_runs_agree(single("COMPLEX_ABS", x, dtype="float32").model, [[x]], relative=2e-7)


FRAMES = np.add.outer(np.arange(2, 12, 3), np.arange(4))


@pytest.mark.parametrize(
    ("indices", "step"),
    [(FRAMES, "Copy"), (FRAMES[::-1], "Gather"), (FRAMES[:, ::-1], "Gather"), (FRAMES[[0, 1, 3]], "Gather")],
)
def test_frames_at_even_distances_are_copied_whole(indices, step):
    x = random_array(np.random.default_rng(0), (2, 15, 3))
    assert primitive_names(single("GATHER", x, constant(np.int32(indices)), axis=1).model, x) == [step]


def test_a_frame_past_the_end_is_an_error():
    x = np.zeros((2, 14, 3), np.float32)
    with pytest.raises(lite.NodeError, match="14"):
        open_native(single("GATHER", x, constant(np.int32(FRAMES)), axis=1).model)(x)
