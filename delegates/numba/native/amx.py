"""Products on Intel's AMX, whose eight registers each hold a matrix of 16 rows of 64 bytes.

A vector of a panel is already laid out as such a matrix. The pixels' windows are copied, so that they are
evenly spaced, start on cache lines and fill whole registers.
"""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.delegates.numba.calls.products import AMX_PIXELS, AMX_ROWS, Matmul, amx_row_step
from lite.delegates.numba.native.arithmetic import dot, minimum, rows_from, select
from lite.delegates.numba.native.bfloats import add_pairs
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load, load_as, pointer, read, splat, stack, store, write
from lite.delegates.numba.native.product_ends import ending, offset_of
from lite.delegates.numba.native.tile import (
    F32,
    I8,
    I32,
    Cell,
    Site,
    Tile,
    call,
    cast,
    cell_of,
    counting,
    folded,
)

_LINE = 64
_SUMS, _SOURCES, _WEIGHTS = ((0, 1), (2, 3)), (4, 5), (6, 7)
"""The registers. Sums are by half of the pixels, then by vector."""
_WIDTHS_AT, _HEIGHTS_AT = 16, 48
"""In a configuration."""
_FINISHED_ROWS = 4
_row_step = macro(amx_row_step)


def _instruction(name: str, *operands: Cell) -> None:
    call(f"llvm.x86.{name}", ir.VoidType(), *operands)


def _move(name: str, register: int, address: int, row_step: int) -> None:
    _instruction(name, I8(register), pointer(address, I8), cell_of(row_step))


@macro
def _configure(steps: int) -> None:
    """For instructions that take so many steps of the sum."""
    if Site.target.is_emulated:
        return
    configuration = stack(_LINE)
    store(configuration, cast("bitcast", splat(0.0), I32))
    write(configuration, 1, "u8")  # the only palette
    for register in range(8):
        write(configuration + _WIDTHS_AT + 2 * register, 4 * steps if register in _SOURCES else _LINE, "i16")
        write(configuration + _HEIGHTS_AT + register, steps if register in _WEIGHTS else AMX_ROWS, "u8")
    _instruction("ldtilecfg", pointer(configuration, I8))


@macro
def _release() -> None:
    """Or the system would save the registers whenever it switches threads."""
    if not Site.target.is_emulated:
        _instruction("tilerelease")


def amx_matmul(
    source_kind: str, weights_kind: str, output_kind: str, vectors: int
) -> Callable[[Matmul], None]:
    """As `matmul`, for one group."""
    lanes, line = Site.target.lanes, vectors * _LINE
    is_float = source_kind == "bf16"
    is_dynamic_range = not is_float and output_kind == "f32"
    sum_kind, sums_bytes = "f32" if is_float else "i32", AMX_PIXELS * line
    panel_step, _, finish = ending(output_kind, vectors, is_dynamic_range)

    def multiply_in_vectors(sums: int, rows: int, row_step: int, weights: int, steps: int) -> None:
        def with_step(row: Tile, step: int) -> Tile:
            x, panel = (
                load_as(rows + pixel * row_step + 4 * step, I32),
                load(weights + step * line, "i32", vectors),
            )
            return add_pairs(row, x, panel) if is_float else dot(row, x, panel, source_kind)

        with counting(0, AMX_PIXELS, 1) as pixel:
            zeros = cast("bitcast", splat(0.0, 1, vectors), F32 if is_float else I32)
            store(sums + pixel * line, folded(zeros, steps, with_step))

    @macro
    def multiply(sums: int, rows: int, row_step: int, weights: int, steps: int, at_once: int) -> None:
        """`AMX_PIXELS` rows by a panel, two vectors of it at a time."""
        if Site.target.is_emulated:
            return multiply_in_vectors(sums, rows, row_step, weights, steps)
        for first in range(0, vectors, 2):
            cells = [(half, vector) for half in range(2) for vector in range(min(vectors - first, 2))]
            for half, vector in cells:
                _instruction("tilezero", I8(_SUMS[half][vector]))
            with counting(0, steps, at_once) as step:
                for half, vector in cells:
                    if not vector:
                        _move(
                            "tileloadd64",
                            _SOURCES[half],
                            rows + half * AMX_ROWS * row_step + 4 * step,
                            row_step,
                        )
                    if not half:
                        _move(
                            "tileloadd64",
                            _WEIGHTS[vector],
                            weights + step * line + (first + vector) * _LINE,
                            line,
                        )
                    registers = map(I8, (_SUMS[half][vector], _SOURCES[half], _WEIGHTS[vector]))
                    _instruction("tdpbf16ps" if is_float else "tdpbusd", *registers)
            for half, vector in cells:
                place = sums + half * AMX_ROWS * line + (first + vector) * _LINE
                _move("tilestored64", _SUMS[half][vector], place, line)

    @macro
    def finish_rows(a: Matmul, sums: int, panel: int, first: int, left: int) -> None:
        further, channels = rows_from(0, _FINISHED_ROWS, left), a.channels + panel * line
        tile = load(sums + further * line, sum_kind, vectors)
        if not is_dynamic_range:
            tile += load(channels, sum_kind, vectors)
        count = select(panel == a.panels - 1, a.last_lanes, lanes)
        finish(a, tile, 0, channels, first, further, panel * panel_step(a), count)

    def kernel(a: Matmul) -> None:
        sums, steps, at_once = stack(sums_bytes), a.runs * a.run_bytes // 4, AMX_ROWS
        while steps % at_once:
            at_once -= 1
        _configure(at_once)
        row_step = _row_step(4 * steps)
        room = (a.sums - a.findings) // row_step
        for start in range(0, a.pixels, room):
            stop = minimum(start + room, a.pixels)
            for pixel in range(start, stop):
                source = a.source + offset_of(a.pixel_offsets, a.source_step, pixel)
                for run in range(a.runs):
                    begin = source + read(a.run_offsets + 8 * run)
                    copy = a.findings + (pixel - start) * row_step + run * a.run_bytes
                    for at in range(0, a.run_bytes, _LINE):
                        store(copy + at, load(begin + at, "i32"))
            for panel in range(a.panels):
                weights = a.weights + panel * a.weights_panel_step
                for first in range(start, stop, AMX_PIXELS):
                    multiply(sums, a.findings + (first - start) * row_step, row_step, weights, steps, at_once)
                    for row in range(0, minimum(stop - first, AMX_PIXELS), _FINISHED_ROWS):
                        finish_rows(a, sums + row * line, panel, first + row, stop - first - row)
        _release()

    return kernel
