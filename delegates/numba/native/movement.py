"""Moving bytes: strided copies, fills and gathers."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.declaration import Fault, offsets_in
from lite.delegates.numba.calls.movement import Copy, Gather
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load_as, read, splat, store, write
from lite.delegates.numba.native.tile import (
    I8,
    I16,
    I32,
    Site,
    Tile,
    as_tile,
    cast,
    each,
    either,
    reinterpreted,
    shuffle,
)


@macro
def _piece(mode: str, size: int, source: int, pattern: int) -> Tile:
    """What to store for `size` bytes of the source."""
    repeated = splat(cast("trunc", as_tile(pattern), I32))
    as_bytes = reinterpreted(repeated, ir.VectorType(I8, 4 * Site.target.lanes))
    mask = each(lambda cell: shuffle(cell, cell, range(size)), as_bytes)
    if mode == "fill":
        return mask
    values = load_as(source, ir.VectorType(I8, size)) ^ mask
    return cast("zext", values, I16) if mode == "widen" else values


@macro
def _move_short(mode: str, output: int, source: int, run: int, pattern: int) -> None:
    """Less than a vector, as two pieces that may overlap, of the largest size that fits."""
    growth = 2 if mode == "widen" else 1

    def from_size(size: int) -> None:
        if size == 1:
            store(output, _piece(mode, 1, source, pattern))
            return
        with either(run >= size) as (fits, is_shorter):
            with fits:
                head, tail = (_piece(mode, size, source + at, pattern) for at in (0, run - size))
                store(output, head)
                store(output + (run - size) * growth, tail)
            with is_shorter:
                from_size(size // 2)

    from_size(2 * Site.target.lanes)


def copy(mode: str) -> Callable[[Copy], None]:
    """`mode` is "copy", "fill", or "widen" from 8 to 16 bits. A run may move down onto itself.

    One that is in its place already, as the background of an update may be, costs nothing.
    """
    vector, growth = 4 * Site.target.lanes, 2 if mode == "widen" else 1

    def kernel(a: Copy) -> None:
        def elements(size: int, source: int, output: int) -> None:
            for k in range(a.count2):
                store(output + k * a.output_step2, _piece(mode, size, source + k * a.source_step2, a.pattern))

        if a.source == a.output and a.count0 * a.count1 * a.count2 == 1 and a.pattern == 0 and growth == 1:
            return
        for i in range(a.count0):
            for j in range(a.count1):
                source = a.source + i * a.source_step0 + j * a.source_step1
                output = a.output + i * a.output_step0 + j * a.output_step1
                if a.run == 1:
                    elements(1, source, output)
                    continue
                if a.run == 2:
                    elements(2, source, output)
                    continue
                if a.run == 4:
                    elements(4, source, output)
                    continue
                for _ in range(a.count2):
                    if a.run < vector:
                        _move_short(mode, output, source, a.run, a.pattern)
                    else:
                        last = a.run - vector
                        tail = _piece(mode, vector, source + last, a.pattern)
                        for at in range(0, last, vector):
                            store(output + at * growth, _piece(mode, vector, source + at, a.pattern))
                        store(output + last * growth, tail)
                    source, output = source + a.source_step2, output + a.output_step2

    return kernel


def gather(index_kind: str) -> Callable[[Gather], None]:
    vector, index_bytes, fault = 4 * Site.target.lanes, KIND_BYTES[index_kind], offsets_in(Fault)

    def kernel(a: Gather) -> None:
        output = a.output
        for block in range(a.blocks):
            for position in range(a.index_count):
                index = read(a.indices + position * index_bytes, index_kind)
                if index < 0 or index >= a.limit:
                    write(a.fault + fault.code, a.fault_code)
                    write(a.fault + fault.given, index)
                    index = 0
                source = a.source + (block * a.limit + index) * a.run
                if a.run == 4:
                    store(output, _piece("copy", 4, source, 0))
                elif a.run < vector:
                    _move_short("copy", output, source, a.run, 0)
                else:
                    last = a.run - vector
                    for at in range(0, last, vector):
                        store(output + at, _piece("copy", vector, source + at, 0))
                    store(output + last, _piece("copy", vector, source + last, 0))
                output += a.run

    return kernel
