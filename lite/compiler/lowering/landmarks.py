"""MediaPipe's operators on landmarks, spelt with element-wise work and gathers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lite.compiler.expressions import Apply, Expression, Opcode, Operation, scaled
from lite.compiler.lowering.builder import Builder, lowers
from lite.compiler.lowering.indexing import taken
from lite.compiler.lowering.lanewise import applied, chosen, literal
from lite.compiler.lowering.movement import joined
from lite.compiler.lowering.reductions import reduced
from lite.compiler.ops.movement import Gather
from lite.compiler.values import Value, View
from lite.core import Node
from lite.kernels.landmarks import box_of, box_sides, pixel_centres

_plus, _minus, _times, _over = (
    partial(Apply, opcode) for opcode in (Opcode.ADD, Opcode.SUBTRACT, Opcode.MULTIPLY, Opcode.DIVIDE)
)


def _columns(builder: Builder, x: Value, numbers: Sequence[int]) -> list[Value]:
    """Of [batch, row, column], each as [batch, row]."""
    whole = slice(None)
    return [builder.gathered(View.of(x).sliced((whole, whole, n))).reshaped(*x.shape[:2]) for n in numbers]


def _mapped(builder: Builder, transforms: Value, x: Value, y: Value) -> list[Expression]:
    """From the box to the image, in the reference kernel's order."""
    cells = _columns(builder, transforms.reshaped(transforms.shape[0], 1, 16), (0, 1, 3, 4, 5, 7))
    return [_plus(_plus(_times(x, a), _times(y, b)), shift) for a, b, shift in (cells[:3], cells[3:])]


@lowers("TransformLandmarks")
def mapped_landmarks(builder: Builder, node: Node) -> None:
    points, transforms = map(builder.value, node.inputs)
    x, y, *depth = _columns(builder, points, range(points.shape[2]))
    mapped = [builder.compute(each, Value.new(x.shape)) for each in _mapped(builder, transforms, x, y)]
    builder.define(node.outputs[0], joined(builder, [*mapped, *depth], x.size, Value.new(points.shape)))


class _Between(NamedTuple):
    """Where each pixel of a box lies, along one axis of the image. If it is not inside, it lies at 0."""

    is_inside: Value
    neighbours: tuple[Value, Value]
    fraction: Value

    def blend(self, first: Expression, second: Expression) -> Expression:
        fraction = self.fraction.reshaped(*self.fraction.shape, 1)
        return _plus(_times(first, scaled(fraction, -1.0, -1.0)), _times(second, fraction))


def _between(builder: Builder, place: Value, side: int) -> _Between:
    exactly = partial(applied, builder)
    is_past_start = exactly(Operation.LESS_EQUAL, literal(0, "f32"), place)
    is_inside = exactly(Operation.MINIMUM, is_past_start, exactly(Operation.LESS_EQUAL, place, side - 1))
    place = chosen(builder, is_inside, place, 0)
    near = exactly(Operation.TO_INT32, place)
    far = exactly(Operation.MINIMUM, exactly(Operation.ADD, near, 1), side - 1)
    fraction = builder.compute(_minus(place, Apply(Opcode.FLOOR, place)), Value.new(place.shape))
    return _Between(is_inside, (near, far), fraction)


@lowers("TransformTensorBilinear")
def cut_box(builder: Builder, node: Node) -> None:
    image, transforms = map(builder.value, node.inputs)
    (batch, height, width, channels), centres = image.shape, pixel_centres(*box_sides(node))
    shape, pixels = (batch, centres[0].size), image.reshaped(batch, height * width, channels)
    mapped = _mapped(builder, transforms, *map(Value.of, centres))
    x, y = (builder.compute(scaled(each, 1.0, -0.5), Value.new(shape)) for each in mapped)
    across, down, rows = _between(builder, x, width), _between(builder, y, height), []
    for row in down.neighbours:
        start = applied(builder, Operation.MUL, row, width)
        places = (applied(builder, Operation.ADD, start, column) for column in across.neighbours)
        rows.append(across.blend(*(taken(builder, pixels, each) for each in places)))
    blended = builder.compute(down.blend(*rows), Value.new((*shape, channels)))
    is_inside = applied(builder, Operation.MINIMUM, across.is_inside, down.is_inside)
    builder.define(node.outputs[0], chosen(builder, is_inside.reshaped(*shape, 1), blended, 0))


@lowers("Landmarks2TransformMatrix")
def transform_of_box(builder: Builder, node: Node) -> None:
    points, box, (height, width) = builder.value(node.inputs[0]), box_of(node), box_sides(node)
    batch, count = points.shape[0], len(box.members)

    def places(numbers: Sequence[int]) -> list[Value]:
        output = Value.new((batch, len(numbers), 3))
        some = builder.add(
            Gather(source=points, indices=literal(np.array(numbers)), check=None, output=output)
        )
        return _columns(builder, some, (0, 1))

    def each(expression: Expression) -> Value:
        return builder.compute(expression, Value.new((batch, 1)))

    def turned(x: Expression, y: Expression, cosine: Value, sine: Expression) -> list[Expression]:
        return [_minus(_times(x, cosine), _times(y, sine)), _plus(_times(x, sine), _times(y, cosine))]

    run, rise = (each(_minus(a, b)) for a, b in zip(places([box.right]), places([box.left]), strict=True))
    # Scaled first, lest the squares overflow or vanish. A line of no length is level.
    size = each(Apply(Opcode.MAXIMUM, Apply(Opcode.ABS, run), Apply(Opcode.ABS, rise)))
    has_length = applied(builder, Operation.NOT_EQUAL, size, 0)
    run, rise = (
        chosen(builder, has_length, each(_over(x, size)), level) for x, level in ((run, 1), (rise, 0))
    )
    length = each(Apply(Opcode.SQRT, _plus(_times(run, run), _times(rise, rise))))
    back = literal(math.cos(box.angle), "f32"), literal(-math.sin(box.angle), "f32")
    cosine, sine = map(each, turned(_over(run, length), _over(rise, length), *back))

    x, y = places(box.members)
    steps, corner = [], []
    for upright, margin, side in zip(
        turned(x, y, cosine, scaled(sine, -1.0)), box.margins, (width, height), strict=True
    ):
        members = builder.compute(upright, Value.new((batch, count)))
        low, high = (reduced(builder, members, batch, count, operation) for operation in ("min", "max"))
        steps.append(each(scaled(_minus(high, low), margin / side)))
        corner.append(each(scaled(_minus(_plus(low, high), scaled(_minus(high, low), margin)), 0.5)))
    origin_x, origin_y = map(each, turned(corner[0], corner[1], cosine, sine))
    zero, rest = (
        builder.broadcast(literal(np.array([cells]), "f32"), (batch, len(cells)))
        for cells in ([0], [0, 0, 1, 0, 0, 0, 0, 1])
    )
    first = [each(_times(cosine, steps[0])), each(_times(scaled(sine, -1.0), steps[1])), zero, origin_x]
    second = [each(_times(sine, steps[0])), each(_times(cosine, steps[1])), zero, origin_y]
    builder.define(node.outputs[0], joined(builder, [*first, *second, rest], batch, Value.new((batch, 4, 4))))
