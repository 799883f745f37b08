"""MediaPipe's operators on landmarks. LiteRT has none, so each is computed here in another way."""

import numpy as np

from support.cases import between, case, pick, random_array, single


def _plane(linear=((1, 0), (0, 1)), shift=(0, 0)):
    matrix = np.eye(4)
    matrix[:2, :2], matrix[:2, 3] = linear, shift
    return matrix


def _rotation(angle):
    return _plane([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _transforms(rng, batch):
    return np.float32([_plane(rng.uniform(-0.3, 1, (2, 2)), rng.uniform(-1, 2, 2)) for _ in range(batch)])


def _sides(rng):
    return {"output_height": between(rng, 1, 7), "output_width": between(rng, 1, 7)}


@case("Landmarks2TransformMatrix")
def transform_of_box(rng):
    points = random_array(rng, (between(rng, 1, 2), between(rng, 2, 9), 3))
    members, (left, right) = rng.integers(points.shape[1], size=5), rng.permutation(points.shape[1])[:2]
    sides, angle, margins = _sides(rng), pick(rng, 0.0, 1.5), np.array([1.5, pick(rng, 1.5, 2.25)])
    size, expected = np.array([sides["output_width"], sides["output_height"]]), []
    for item in points[..., :2].astype(float):
        turn = _rotation(np.arctan2(*(item[right] - item[left])[::-1]) - angle)
        upright = item[members] @ turn[:2, :2]
        box = _plane(np.diag(np.ptp(upright, 0) * margins / size), (upright.min(0) + upright.max(0)) / 2)
        expected.append(turn @ box @ _plane(shift=-size / 2))
    options = sides | {
        "subset_idxs": members.tolist(),
        "left_rotation_idx": int(left),
        "right_rotation_idx": int(right),
        "target_rotation_radians": angle,
        "scale_x": float(margins[0]),
        "scale_y": float(margins[1]),
    }
    made = single("Landmarks2TransformMatrix", points, custom=True, version=2, options=options)
    return made.but(expect=lambda _: [np.float32(expected)])


@case("TransformLandmarks")
def mapped_landmarks(rng):
    points = random_array(rng, (between(rng, 1, 2), between(rng, 1, 9), between(rng, 2, 3)))
    transforms, expected = _transforms(rng, len(points)), points.copy()
    for item, point in np.ndindex(points.shape[:2]):
        expected[item, point, :2] = (transforms[item] @ [*points[item, point, :2].tolist(), 0, 1])[:2]
    made = single("TransformLandmarks", points, transforms, custom=True, version=2)
    return made.but(expect=lambda *_: [expected])


@case("TransformTensorBilinear")
def cut_box(rng):
    image = random_array(
        rng, (between(rng, 1, 2), between(rng, 1, 8), between(rng, 1, 8), between(rng, 1, 5))
    )
    (batch, height, width, channels), sides = image.shape, _sides(rng)
    transforms, expected = _transforms(rng, batch), np.zeros((batch, *sides.values(), channels), np.float32)
    for item, row, column in np.ndindex(expected.shape[:3]):
        x, y = (transforms[item] @ [column + 0.5, row + 0.5, 0, 1])[:2] - 0.5
        if 0 <= x <= width - 1 and 0 <= y <= height - 1:
            tents = (np.maximum(1 - abs(np.arange(side) - at), 0) for side, at in ((height, y), (width, x)))
            expected[item, row, column] = np.einsum("y,x,yxc", *tents, image[item])
    made = single("TransformTensorBilinear", image, transforms, custom=True, version=2, options=sides)
    return made.but(expect=lambda *_: [expected])
