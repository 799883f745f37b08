"""MediaPipe's operators that cut a turned box round some landmarks out of an image, and map points back.

A transform is a 4x4 matrix whose first two rows take (x, y, 0, 1) in the box to x and y in the image.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lite.core import Node, TensorSpec
from lite.errors import NodeError, ShapeError
from lite.kernels.custom_options import real_option, whole_option
from lite.kernels.definition import CONVERT_AGAIN, kernel, shape_rule
from lite.schema import Array, TensorType


def box_sides(node: Node) -> tuple[int, int]:
    return whole_option(node, "output_height", 1), whole_option(node, "output_width", 1)


def _require_points(points: TensorSpec, *coordinates: int) -> int:
    """Returns the batch."""
    points.require_type(TensorType.FLOAT32)
    if points.rank != 3 or points.shape[2] not in coordinates:
        wanted = " or ".join(map(str, coordinates))
        raise ShapeError(f"{points} must have the shape [batch, landmarks, {wanted}]", remedy=CONVERT_AGAIN)
    return points.shape[0]


def _require_transforms(transforms: TensorSpec, batch: int) -> None:
    transforms.require_type(TensorType.FLOAT32)
    if transforms.shape != (batch, 4, 4):
        raise ShapeError(f"{transforms} must have the shape [{batch}, 4, 4]", remedy=CONVERT_AGAIN)


class Box(NamedTuple):
    members: list[int]
    left: int
    right: int
    """The line between these two landmarks lies at `angle` in the box."""
    angle: float
    margins: tuple[float, float]
    """The box's width and height, over those of its members."""


def box_of(node: Node) -> Box:
    members = node.options.get("subset_idxs")
    if not (isinstance(members, tuple) and members and all(type(each) is int for each in members)):
        raise NodeError("the option subset_idxs must list some landmarks", remedy=CONVERT_AGAIN)
    return Box(
        list(members),
        whole_option(node, "left_rotation_idx", 0),
        whole_option(node, "right_rotation_idx", 0),
        real_option(node, "target_rotation_radians", 0),
        (real_option(node, "scale_x"), real_option(node, "scale_y")),
    )


@shape_rule("Landmarks2TransformMatrix", custom=True, widens=True)
def transform_shape(points: TensorSpec, *, node: Node) -> TensorSpec:
    batch, box = _require_points(points, 3), box_of(node)
    box_sides(node)
    for index in (*box.members, box.left, box.right):
        if not 0 <= index < points.shape[1]:
            raise NodeError(f"its options name landmark {index}, which {points} lacks", remedy=CONVERT_AGAIN)
    return points.with_shape(batch, 4, 4)


@kernel("Landmarks2TransformMatrix")
def transform_of_box(points: Array, *, node: Node) -> Array:
    box, (height, width) = box_of(node), box_sides(node)
    places = points[..., 0] + points[..., 1] * np.complex128(1j)
    turn = np.exp(1j * (np.angle(places[:, box.right] - places[:, box.left]) - box.angle))
    upright = places[:, box.members] / turn[:, None]
    (left, right), (top, bottom) = ((part.min(1), part.max(1)) for part in (upright.real, upright.imag))
    across = turn * (right - left) * box.margins[0] / width
    down = turn * 1j * (bottom - top) * box.margins[1] / height
    origin = (turn * (left + right + 1j * (top + bottom)) - across * width - down * height) / 2
    transforms = np.tile(np.eye(4, dtype=np.float32), (len(points), 1, 1))
    for column, vector in ((0, across), (1, down), (3, origin)):
        transforms[:, 0, column], transforms[:, 1, column] = vector.real, vector.imag
    return transforms


def _mapped(places: Array, transforms: Array) -> Array:
    """[batch, point, 2], from the box to the image. Far from the origin, its rounding shows in a cut box."""
    across, down, _, origin = np.moveaxis(transforms[:, None, :2], 3, 0)
    return np.asarray(places[..., :1] * across + places[..., 1:] * down + origin)


def pixel_centres(height: int, width: int) -> Array:
    """[x or y, pixel]"""
    return np.indices((height, width), np.float32)[::-1].reshape(2, -1) + 0.5


@shape_rule("TransformLandmarks", custom=True, widens=True)
def mapped_shape(points: TensorSpec, transforms: TensorSpec) -> TensorSpec:
    _require_transforms(transforms, _require_points(points, 2, 3))
    return points.with_shape(*points.shape)


@kernel("TransformLandmarks")
def mapped_landmarks(points: Array, transforms: Array) -> Array:
    return np.concatenate([_mapped(points[..., :2], transforms), points[..., 2:]], 2, dtype=np.float32)


@shape_rule("TransformTensorBilinear", custom=True, widens=True)
def cut_shape(image: TensorSpec, transforms: TensorSpec, *, node: Node) -> TensorSpec:
    image.require_type(TensorType.FLOAT32)
    batch, _, _, channels = image.require_axes("NHWC")
    _require_transforms(transforms, batch)
    return image.with_shape(batch, *box_sides(node), channels)


@kernel("TransformTensorBilinear")
def cut_box(image: Array, transforms: Array, *, output: TensorSpec) -> Array:
    """Pixels lie at their centres. The result is 0 beyond the outermost ones."""
    (batch, rows, columns, channels), last = output.shape, np.subtract(image.shape[2:0:-1], 1)
    places = _mapped(pixel_centres(rows, columns).T, transforms) - 0.5
    item, pixel = np.nonzero(((places >= 0) & (places <= last)).all(2))
    inside = places[item, pixel]
    near = inside.astype(np.intp)
    (left, top), (right, bottom) = near.T, np.minimum(near + 1, last).T
    across, down = (inside - near).astype(np.float32).T[..., None]
    upper, lower = (
        image[item, y, left] * (1 - across) + image[item, y, right] * across for y in (top, bottom)
    )
    result = np.zeros((batch, rows * columns, channels), np.float32)
    result[item, pixel] = upper * (1 - down) + lower * down
    return result.reshape(output.shape)
