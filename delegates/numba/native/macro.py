"""Making tile code callable from Numba.

A kernel is an ordinary Numba function that holds the loops. The straight-line code inside them is
made of *macros*: Python functions of tiles, run while compiling, so that their own loops unroll.
"""

from __future__ import annotations

import functools
import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from lite.delegates.numba.native.tile import (
    F32,
    I1,
    I64,
    CellType,
    Operand,
    Site,
    Tile,
    each,
    emitting,
    single,
)

_Function = TypeVar("_Function", bound=Callable[..., Operand | None])
_SCALARS = {I64: types.int64, F32: types.float32, I1: types.boolean}
_DECLARED = {"None": types.none, "int": types.int64}


class TileType(types.Type):
    def __init__(self, rows: int, columns: int, cell: CellType) -> None:
        self.rows, self.columns, self.cell = rows, columns, cell
        super().__init__(f"Tile({rows}, {columns}, {cell})")


@register_model(TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, type: TileType) -> None:
        super().__init__(manager, type, ir.ArrayType(type.cell, type.rows * type.columns))


def _unpacked(type: Any, value: Any) -> Any:
    """A Numba value as a macro sees it. Literals arrive as themselves."""
    builder = Site.builder
    if isinstance(type, types.Literal):
        return type.literal_value
    if isinstance(type, types.NoneType):
        return None
    if isinstance(type, TileType):
        cells = [builder.extract_value(value, i) for i in range(type.rows * type.columns)]
        return Tile([cells[row * type.columns : (row + 1) * type.columns] for row in range(type.rows)])
    if isinstance(type, types.BaseNamedTuple):
        return type.instance_class(
            *(_unpacked(t, builder.extract_value(value, i)) for i, t in enumerate(type))
        )
    return single(builder.fptrunc(value, F32) if type == types.float64 else value)


def _type_of(result: Tile | None) -> Any:
    if result is None:
        return types.none
    if result.rows == result.columns == 1 and result.type in _SCALARS:
        return _SCALARS[result.type]
    return TileType(result.rows, result.columns, result.type)


def _packed(context: Any, result: Tile | None) -> Any:
    type = _type_of(result)
    if result is None:
        return context.get_dummy_value()
    if not isinstance(type, TileType):
        return result.only
    packed = ir.Constant(context.get_value_type(type), ir.Undefined)
    for index, cell in enumerate(cell for row in result.cells for cell in row):
        packed = Site.builder.insert_value(packed, cell, index)
    return packed


@functools.cache
def _result_type(function: Callable[..., Any], arguments: tuple[Any, ...], _target: object) -> Any:
    """Unless it is declared, found by running the macro on undefined values, into a function for scrap."""
    from numba.core.registry import cpu_target

    if (declared := function.__annotations__.get("return")) in _DECLARED:
        return _DECLARED[declared]
    scrap = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scrap")
    blanks = [ir.Constant(cpu_target.target_context.get_value_type(t), ir.Undefined) for t in arguments]
    with emitting(ir.IRBuilder(scrap.append_basic_block())):
        return _type_of(function(*map(_unpacked, arguments, blanks)))


def _register(name: Any, function: Callable[..., Any], patterns: Sequence[tuple[Any, ...]]) -> None:
    class Template(AbstractTemplate):
        key = name
        prefer_literal = True

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if name is not function and not any(isinstance(type, TileType) for type in arguments):
                return None
            return signature(_result_type(function, tuple(arguments), Site.target), *arguments)

    def lower(context: Any, builder: Any, typed: Any, values: Sequence[Any]) -> Any:
        with emitting(builder):
            return _packed(context, function(*map(_unpacked, typed.args, values)))

    infer_global(name, types.Function(Template))
    for pattern in patterns:
        lower_builtin(name, *pattern)(lower)


def macro(function: _Function) -> _Function:
    """Let kernels call `function`, with positional arguments. Other macros call it as plain Python."""
    _register(function, function, [(types.VarArg(types.Any),)])
    return function


def inlined(function: _Function) -> _Function:
    """For a part with loops that kernels share: Numba copies its source into each."""
    return typing.cast(_Function, numba.njit(inline="always")(function))


def _register_operator(symbol: Any, plain: Callable[[Any, Any], Any]) -> None:
    patterns = [(TileType, TileType), (TileType, types.Number), (types.Number, TileType)]
    _register(symbol, lambda a, b: plain(a, b), patterns)


for _name in ("add", "sub", "mul", "truediv"):
    _register_operator(getattr(operator, _name), getattr(operator, _name))


def opaque(tile: Tile) -> Tile:
    """LLVM then keeps each cell in a register, and forgets how it came about.

    If it saw equal steps between addresses, it would work them out anew in a loop. Sums it would reorder.
    Vectors must be x86's.
    """
    register = "v" if isinstance(tile.type, ir.VectorType) else "r"
    identity = ir.InlineAsm(ir.FunctionType(tile.type, [tile.type]), "", f"={register},0")
    return each(lambda cell: Site.builder.call(identity, [cell], attrs=("readnone", "nounwind")), tile)


def abreast(tile: Tile) -> Tile:
    """All cells get this far before any goes on.

    To save registers, LLVM would finish one long chain before the next, and each would wait for itself.
    """
    if Site.target.architecture != "x86_64" or Site.target.is_emulated:
        return tile
    identity = ir.InlineAsm(ir.FunctionType(tile.type, [tile.type]), "", "=v,0", side_effect=True)
    return each(lambda cell: Site.builder.call(identity, [cell], attrs=("nounwind",)), tile)
