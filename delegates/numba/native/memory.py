"""Loading and storing tiles. A column of addresses gives a tile one row for each address.

Loads always take whole vectors, which every buffer has the slack for. Stores are exact.
"""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Literal, overload

from llvmlite import ir

from lite.delegates.numba.native.halves import from_halves
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.tile import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Addresses,
    Cell,
    CellType,
    Operand,
    Site,
    Tile,
    as_int,
    as_tile,
    call,
    cast,
    cell_of,
    constant,
    counting,
    each,
    either,
    element,
    is_float,
    side_by_side,
    single,
    stacked,
    suffix,
    when,
)

ELEMENTS = {"f32": F32, "i8": I8, "u8": I8, "f16": I16, "i16": I16, "i32": I32, "i64": I64}


def size_of(type: CellType) -> int:
    return getattr(type, "count", 1) * (4 if is_float(type) else int(element(type).width) // 8)


def pointer(address: Addresses, type: CellType) -> Cell:
    return typing.cast(Cell, Site.builder.inttoptr(cell_of(address), type.as_pointer()))


def load_as(addresses: Addresses, type: CellType, columns: int = 1) -> Tile:
    def cell(address: Cell) -> Cell:
        return typing.cast(Cell, Site.builder.load(pointer(single(address), type), align=1, typ=type))

    return side_by_side([each(cell, addresses + column * size_of(type)) for column in range(columns)])


@overload
def read(addresses: Tile, kind: str = ...) -> Tile: ...
@overload
def read(addresses: int, kind: Literal["f32"]) -> float: ...  # type: ignore[overload-overlap]
@overload
def read(addresses: int, kind: str = ...) -> int: ...
@macro
def read(addresses: Addresses, kind: str = "i64") -> Operand:
    """Scalars. Integers of any width come as 64-bit ones."""
    scalars = load_as(addresses, ELEMENTS[kind])
    return scalars if kind in ("f32", "i64") else cast("zext" if kind == "u8" else "sext", scalars, I64)


@macro
def write(addresses: Addresses, value: Operand, kind: str = "i64") -> None:
    """Scalars, narrowed to `kind`."""
    store(addresses, as_tile(value) if kind == "f32" else cast("trunc", as_tile(value), ELEMENTS[kind]))


@macro
def load(addresses: Addresses, kind: str = "f32", columns: int = 1) -> Tile:
    """Vectors as they are stored."""
    return load_as(addresses, ir.VectorType(ELEMENTS[kind], Site.target.lanes), columns)


class _VolatileLoad(ir.LoadInstr):  # type: ignore[misc]
    def descr(self, buffer: list[str]) -> None:
        super().descr(buffer)
        buffer[-1] = buffer[-1].replace("load", "load volatile", 1)


def load_anew(address: int) -> Tile:
    """A vector of floats that is read each time, so that it takes no register in a loop."""
    vector = load(address)
    vector.only.__class__ = _VolatileLoad
    return vector


@macro
def load_integers(addresses: Addresses, kind: str, columns: int = 1) -> Tile:
    """Vectors of an integer kind of 32 bits or fewer, as 32-bit ones."""
    return cast("zext" if kind == "u8" else "sext", load(addresses, kind, columns), I32)


@macro
def load_floats(addresses: Addresses, kind: str = "f32", columns: int = 1) -> Tile:
    """Vectors of any kind, as floats."""
    return as_floats(load(addresses, kind, columns), kind)


def as_floats(stored: Tile, kind: str) -> Tile:
    if kind in ("f32", "f16"):
        return stored if kind == "f32" else from_halves(stored)
    return cast("sitofp", cast("zext" if kind == "u8" else "sext", stored, I32), F32)


@macro
def splat(value: Operand, rows: int = 1, columns: int = 1) -> Tile:
    """A scalar or a tile, repeated over all lanes and at least so many rows and columns."""
    zeros = constant(
        ir.VectorType(element(value.type) if isinstance(value, Tile) else F32, Site.target.lanes), 0
    )
    return each(lambda cell, _: cell, value, Tile([[zeros] * columns] * rows))


@macro
def first_lanes(count: int, lanes: int = 0) -> Tile:
    """A mask of the lanes below `count`, which is not negative."""
    lanes = lanes or Site.target.lanes
    capped = each(Site.builder.select, as_tile(count) < lanes, count, lanes)
    type = I8 if lanes > Site.target.lanes else I32
    return single(constant(ir.VectorType(type, lanes), range(lanes))) < cast("trunc", capped, type)


@macro
def store(addresses: Addresses, tile: Tile, count: int | None = None) -> None:
    """Of each row's last vector, only the first `count` lanes, if that is given and fewer than all."""
    store_rows(addresses, tile, count)


def store_rows(
    addresses: Addresses,
    tile: Tile,
    count: int | None,
    finish: Callable[[Tile], Tile] = lambda row: row,
    pitch: int | None = None,
) -> None:
    """`store`, of what `finish` makes of each row. A row's vectors are `pitch` bytes apart, if given."""
    tails, tail_addresses = [], []
    for address, row in zip(as_tile(addresses), map(finish, tile), strict=True):
        for column, cell in enumerate(row.cells[0]):
            place = address + column * (size_of(cell.type) if pitch is None else pitch)
            target = pointer(place, cell.type)
            if count is None or column < row.columns - 1:
                Site.builder.store(cell, target, align=1)
            elif Site.target.has_masks:
                mask = first_lanes(count, cell.type.count).only
                call(f"llvm.masked.store.{suffix(cell.type)}.p0", ir.VoidType(), cell, target, I32(1), mask)
            else:
                tails.append(single(cell))
                tail_addresses.append(place)
    if tails and count is not None:
        with either(count >= tails[0].type.count, likely=True) as (full, partial):
            with full:
                store(stacked(tail_addresses), stacked(tails))
            with partial:
                _store_in_pieces(stacked(tail_addresses), stacked(tails), count)


def _store_in_pieces(addresses: Addresses, tile: Tile, count: int) -> None:
    """Through the stack: one piece for each bit of `count`.

    In a real loop over the rows. Unrolled, LLVM works out all these addresses on the usual path too.
    """
    row_bytes = size_of(tile.type) + 8
    first = stack(tile.rows * row_bytes)
    store(first + steps(tile.rows) * row_bytes, as_tile(addresses))
    store(first + 8 + steps(tile.rows) * row_bytes, tile)
    with counting(first, first + tile.rows * row_bytes, row_bytes) as spilled:
        address, lanes = read(spilled), tile.type.count // 2
        while lanes:
            with when((count & lanes) > 0):
                done = (count & -2 * lanes) * size_of(tile.type.element)
                store(address + done, load_as(spilled + 8 + done, ir.VectorType(tile.type.element, lanes)))
            lanes //= 2


@macro
def steps(count: int) -> Tile:
    """The column 0, 1, 2, and so on."""
    return Tile([[I64(step)] for step in range(count)])


def positions(count: int) -> Tile:
    """0, 1, 2 and so on in the 64-bit lanes of a row of vectors, up to `count` at least."""
    lanes = Site.target.lanes // 2
    return Tile(
        [[constant(ir.VectorType(I64, lanes), range(at, at + lanes)) for at in range(0, count, lanes)]]
    )


@macro
def stack(size: int) -> int:
    """The address of so many bytes on the stack."""
    with Site.builder.goto_entry_block():
        block = Site.builder.alloca(I8, size)
        block.align = 64
    return as_int(single(Site.builder.ptrtoint(block, I64)))


@macro
def prefetch(addresses: Addresses) -> None:
    """Start bringing lines into the second-level cache. Any address is harmless."""
    for_reading, second_level, data = I32(0), I32(2), I32(1)
    for address in as_tile(addresses):
        call("llvm.prefetch.p0", ir.VoidType(), pointer(address, I8), for_reading, second_level, data)


STREAMS = 4
"""A core reads memory fastest in several long streams: half as fast again as in one, or in short ones."""
_STREAM_LEAD = 768


@macro
def prefetch_stream(addresses: Addresses, size: int) -> None:
    """For streams of which `size` bytes are being read: start bringing in as many from further on."""
    for at in range(0, size, 64):
        prefetch(addresses + (_STREAM_LEAD + at))
