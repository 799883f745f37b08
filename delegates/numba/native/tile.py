"""Tiles: small grids of vectors or scalars whose arithmetic is unrolled into LLVM instructions.

LLVM's auto-vectoriser does not keep a grid of accumulators in registers; given the grid, it does.
Tiles broadcast like two-dimensional arrays, and scalars spread over a vector's lanes.

One scalar is annotated as the `int`, `float` or `bool` that it is in a kernel, and an address is an `int`.
In a macro, a tile of one cell stands in for a scalar that only the run tells. It has the same operators, but
Python cannot branch on it: use `when`, `either`, `choose` or `switch`.
"""

from __future__ import annotations

import contextlib
import operator
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn, Protocol, TypeAlias, TypeVar

from llvmlite import ir

from lite.delegates.numba.target import Target

CellType: TypeAlias = Any
"""An LLVM type. llvmlite has no annotations."""

F32, F64 = ir.FloatType(), ir.DoubleType()
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


class Cell(Protocol):
    """An LLVM value: one vector or scalar."""

    type: CellType

    def get_reference(self) -> str: ...


class Site:
    """Where instructions go. Compiling holds Numba's global lock, so one of each is enough."""

    builder: Any
    target: Target


@contextlib.contextmanager
def emitting(builder: Any) -> Iterator[None]:
    outer, Site.builder = getattr(Site, "builder", None), builder
    try:
        yield
    finally:
        Site.builder = outer


def _arithmetic(
    for_floats: str, for_integers: str, *, swapped: bool = False
) -> Callable[[Tile, Operand], Tile]:
    def cell(a: Cell, b: Cell) -> Any:
        return getattr(Site.builder, for_floats if is_float(a.type) else for_integers)(a, b)

    return lambda self, other: each(cell, other, self) if swapped else each(cell, self, other)


def _comparison(symbol: str) -> Callable[[Tile, Operand], Tile]:
    def cell(a: Cell, b: Cell) -> Any:
        for_floats = Site.builder.fcmp_unordered if symbol == "!=" else Site.builder.fcmp_ordered
        return (for_floats if is_float(a.type) else Site.builder.icmp_signed)(symbol, a, b)

    return lambda self, other: each(cell, self, other)


class Tile:
    def __init__(self, cells: Sequence[Sequence[Cell]]) -> None:
        self.cells = [list(row) for row in cells]
        self.rows, self.columns = len(self.cells), len(self.cells[0])
        self.type = self.cells[0][0].type

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", swapped=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swapped=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swapped=True)
    __lshift__, __rlshift__ = _arithmetic("", "shl"), _arithmetic("", "shl", swapped=True)
    __rshift__, __rrshift__ = _arithmetic("", "ashr"), _arithmetic("", "ashr", swapped=True)
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __xor__ = __rxor__ = _arithmetic("", "xor")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __bool__(self) -> NoReturn:
        raise TypeError("a macro cannot branch on what only the run tells: use when, either or choose")

    def is_nan(self) -> Tile:
        return self != self

    def __neg__(self) -> Tile:
        return each(Site.builder.fneg if is_float(self.type) else Site.builder.neg, self)

    def __getitem__(self, rows: int | slice) -> Tile:
        return Tile(self.cells[rows] if isinstance(rows, slice) else [self.cells[rows]])

    def __iter__(self) -> Iterator[Tile]:
        return (Tile([row]) for row in self.cells)

    def column(self, index: int) -> Tile:
        return Tile([[row[index]] for row in self.cells])

    @property
    def only(self) -> Cell:
        """The cell of a tile that has one."""
        ((cell,),) = self.cells
        return cell


Operand: TypeAlias = Tile | float
"""A tile or a scalar. A Python number stands for a constant of whatever type it meets."""
Addresses: TypeAlias = Tile | int
"""A column of addresses, or one."""
Numbers = TypeVar("Numbers", int, float, Tile)
"""For a macro that gives a scalar for a scalar, and a tile for a tile."""
Integers = TypeVar("Integers", int, Tile)
_State = TypeVar("_State", bound=tuple[Any, ...])
_Result = TypeVar("_Result", bound=Operand | None)


def single(cell: Cell) -> Tile:
    return Tile([[cell]])


def as_tile(scalar: Operand) -> Tile:
    """The tile that stands in for a scalar. A Python integer becomes a 64-bit constant."""
    return scalar if isinstance(scalar, Tile) else single(constant(I64, scalar))


def as_int(tile: Tile) -> int:
    """A tile of one 64-bit integer, as the scalar that it stands in for."""
    assert tile.only.type == I64, f"{tile.type} is no scalar of a kernel"
    return typing.cast(int, tile)


def standing_for(operand: Numbers, result: Tile) -> Numbers:
    """A result of the same form as `operand`: it stands in for a scalar if that is one."""
    return typing.cast(Numbers, typing.cast(object, result))


def cell_of(scalar: Operand) -> Cell:
    return as_tile(scalar).only


def stacked(tiles: Sequence[Tile]) -> Tile:
    return Tile([row for tile in tiles for row in tile.cells])


def side_by_side(tiles: Sequence[Tile]) -> Tile:
    return Tile([[cell for tile in tiles for cell in tile.cells[row]] for row in range(tiles[0].rows)])


def element(type: CellType) -> CellType:
    return type.element if isinstance(type, ir.VectorType) else type


def is_float(type: CellType) -> bool:
    return not isinstance(element(type), ir.IntType)


def like(type: CellType, new_element: CellType) -> CellType:
    """`new_element`, in a vector as long as `type` if that is one."""
    return ir.VectorType(new_element, type.count) if isinstance(type, ir.VectorType) else new_element


def constant(type: CellType, number: float | Sequence[float]) -> Cell:
    if isinstance(type, ir.VectorType):
        numbers = number if isinstance(number, Sequence) else [number] * type.count
        return typing.cast(Cell, ir.Constant(type, [constant(type.element, n) for n in numbers]))
    return typing.cast(Cell, ir.Constant(type, number))


def shuffle(a: Cell, b: Cell, lanes: Sequence[int]) -> Cell:
    order = constant(ir.VectorType(I32, len(lanes)), lanes)
    return typing.cast(Cell, Site.builder.shuffle_vector(a, b, order))


def spread(cell: Cell, count: int) -> Cell:
    blank = ir.Constant(ir.VectorType(cell.type, count), ir.Undefined)
    return shuffle(Site.builder.insert_element(blank, cell, I32(0)), blank, [0] * count)


def each(function: Callable[..., Cell], *operands: Operand) -> Tile:
    """Apply a function of cells to every cell, broadcasting the operands."""
    shaped = [operand for operand in operands if isinstance(operand, Tile)] or [as_tile(operands[0])]
    lanes = max(getattr(tile.type, "count", 0) for tile in shaped)
    numeric = next((tile.type for tile in shaped if element(tile.type) != I1), F32)
    numeric = ir.VectorType(element(numeric), lanes) if lanes else numeric

    def conformed(operand: Operand) -> Tile:
        if not isinstance(operand, Tile):
            return Tile([[constant(numeric, operand)]])
        if lanes and not isinstance(operand.type, ir.VectorType):
            return Tile([[spread(cell, lanes) for cell in row] for row in operand.cells])
        return operand

    tiles = list(map(conformed, operands))
    rows, columns = (max(map(operator.attrgetter(side), tiles)) for side in ("rows", "columns"))
    return Tile(
        [
            [function(*(t.cells[r % t.rows][c % t.columns] for t in tiles)) for c in range(columns)]
            for r in range(rows)
        ]
    )


def suffix(type: CellType) -> str:
    """How an overloaded LLVM intrinsic's name spells `type`."""
    return f"v{type.count}{type.element.intrinsic_name}" if hasattr(type, "count") else type.intrinsic_name


def call(name: str, result: CellType, *arguments: Cell) -> Cell:
    module = Site.builder.module
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
    return typing.cast(Cell, Site.builder.call(module.globals[name], arguments))


def lanewise(intrinsic: str, *operands: Operand) -> Tile:
    return each(lambda *cells: call(f"{intrinsic}.{suffix(cells[0].type)}", cells[0].type, *cells), *operands)


def cast(instruction: str, tile: Operand, new_element: CellType) -> Tile:
    return each(lambda cell: getattr(Site.builder, instruction)(cell, like(cell.type, new_element)), tile)


def reinterpreted(tile: Tile, type: CellType) -> Tile:
    return each(lambda cell: Site.builder.bitcast(cell, type), tile)


def _flag(condition: Tile | bool) -> Cell:
    return condition.only if isinstance(condition, Tile) else constant(I1, condition)


@contextlib.contextmanager
def when(condition: bool) -> Iterator[None]:
    """What is emitted inside runs only where `condition` holds."""
    with Site.builder.if_then(_flag(condition)):
        yield


@contextlib.contextmanager
def either(
    condition: bool, *, likely: bool | None = None
) -> Iterator[tuple[AbstractContextManager[None], AbstractContextManager[None]]]:
    """Two contexts: for where `condition` holds, and for where it does not."""
    with Site.builder.if_else(_flag(condition), likely=likely) as branches:
        yield branches


@contextlib.contextmanager
def counting(first: int, end: int, step: int) -> Iterator[int]:
    """What is emitted inside runs for each number of a range, which is not empty and ends exactly."""
    builder, before = Site.builder, Site.builder.block
    body, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    number = builder.phi(I64)
    number.add_incoming(cell_of(first), before)
    yield as_int(single(number))
    following = single(number) + step
    number.add_incoming(following.only, builder.block)
    builder.cbranch((following == end).only, after, body)
    builder.position_at_end(after)


def looped(start: _State, turn: Callable[[_State], tuple[_State, bool]], together: int = 1) -> _State:
    """A real loop, which takes tiles and scalars through `turn` until that says that it was the last.

    LLVM unrolls it into `together` turns at a time.
    """
    builder, before, phis = Site.builder, Site.builder.block, []
    body, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)

    def carried(cell: Cell) -> Any:
        phis.append(phi := builder.phi(cell.type))
        phi.add_incoming(cell, before)
        return phi

    result, is_last = turn(typing.cast(_State, tuple(each(carried, part) for part in start)))
    for phi, cell in zip(phis, (cell for part in result for row in part.cells for cell in row), strict=True):
        phi.add_incoming(cell, builder.block)
    branch = builder.cbranch(_flag(is_last), after, body)
    if together > 1:
        branch.set_metadata("llvm.loop", _unrolling(together))
    builder.position_at_end(after)
    return result


def _unrolling(count: int) -> Any:
    """A loop's metadata must refer to itself first."""
    module = Site.builder.module
    request = module.add_metadata(["llvm.loop.unroll.count", I32(count)])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, request)
    return node


def folded(start: Tile, count: int, turn: Callable[[Tile, int], Tile]) -> Tile:
    """A real loop that takes a tile through `turn` with each number below `count`, which is not 0."""

    def counted(state: tuple[Tile, int]) -> tuple[tuple[Tile, int], bool]:
        tile, number = state
        return (turn(tile, number), number + 1), number + 1 == count

    return looped((start, 0), counted)[0]


def choose(condition: bool, then: Callable[[], Numbers], otherwise: Numbers) -> Numbers:
    """A real branch: `then()` is computed only where `condition` holds."""
    return switch(condition, {1: then}, lambda: otherwise)


def switch(value: int, cases: Mapping[int, Callable[[], _Result]], default: Callable[[], _Result]) -> _Result:
    """Compute only the case that `value` names. All give tiles of one shape, or all None."""
    builder, chooser = Site.builder, cell_of(value)
    *entries, other, after = (builder.append_basic_block() for _ in range(len(cases) + 2))
    jump = builder.switch(chooser, other)
    for case, block in zip(cases, entries, strict=True):
        jump.add_case(constant(chooser.type, int(case)), block)
    results: list[Any] = []
    sources = []
    for compute, block in zip([*cases.values(), default], [*entries, other], strict=True):
        builder.position_at_end(block)
        results.append(compute())
        sources.append(builder.block)
        builder.branch(after)
    builder.position_at_end(after)

    def merged(*cells: Cell) -> Any:
        phi = builder.phi(cells[0].type)
        for cell, source in zip(cells, sources, strict=True):
            phi.add_incoming(cell, source)
        return phi

    return typing.cast(_Result, None if results[0] is None else each(merged, *results))
