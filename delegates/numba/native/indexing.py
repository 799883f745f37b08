"""Checking positions, and combining values one after another: scatters and running totals."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.compiler.expressions import Operation
from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.declaration import Fault, bytes_of, offsets_in
from lite.delegates.numba.calls.indexing import Accumulate, Interval, Offsets, RowProducts, Scatter
from lite.delegates.numba.native.arithmetic import (
    across_lanes,
    combine,
    doubled,
    maximum,
    minimum,
    rounded,
    within,
)
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import ELEMENTS, load, load_as, read, splat, store, write
from lite.delegates.numba.native.tile import F32, F64, I32, Site, Tile, cast, is_float, switch


def offsets(kind: str) -> Callable[[Offsets], None]:
    size, step = KIND_BYTES[kind], bytes_of(Interval)
    field, fault = offsets_in(Interval), offsets_in(Fault)

    def kernel(a: Offsets) -> None:
        source = a.source
        for point in range(a.points):
            offset, interval = 0, a.intervals
            while interval < a.end:
                given, lowest = read(source, kind), read(interval + field.lowest)
                highest = read(interval + field.highest)
                if given < lowest or given > highest:
                    write(a.fault + fault.code, read(interval + field.fault_code))
                    write(a.fault + fault.given, given)
                    given = lowest
                offset = offset * (highest - lowest + 1) + given - lowest
                source, interval = source + size, interval + step
            write(a.output + 4 * point, offset, "i32")

    return kernel


def _combined(operation: int, old: Tile, new: Tile) -> Tile:
    """For an operation that it does not know, the new value."""
    cases: dict[int, Callable[[], Tile]] = {
        Operation.ADD: lambda: old + new,
        Operation.MUL: lambda: old * new,
        Operation.MAXIMUM: lambda: combine("max", old, new) if is_float(old.type) else maximum(old, new),
        Operation.MINIMUM: lambda: combine("min", old, new) if is_float(old.type) else minimum(old, new),
    }
    return switch(operation, cases, lambda: new)


def scatter(kind: str) -> Callable[[Scatter], None]:
    lanes, element, size = Site.target.lanes, ELEMENTS[kind], KIND_BYTES[kind]

    @macro
    def update(a: Scatter, output: int, source: int, count: int) -> None:
        old, new = (load_as(at, ir.VectorType(element, count)) for at in (output, source))
        store(output, _combined(a.operation, old, new))

    def kernel(a: Scatter) -> None:
        whole = a.width & -lanes
        for row in range(a.rows):
            output = a.output + read(a.offsets + 4 * row, "i32") * a.width * size
            source = a.updates + row * a.width * size
            for at in range(0, whole * size, lanes * size):
                update(a, output + at, source + at, lanes)
            for at in range(whole * size, a.width * size, size):
                update(a, output + at, source + at, 1)

    return kernel


def long_scatter() -> Callable[[Scatter], None]:
    """Adds floats. Only the rows that have updates are widened, if those are fewer than all."""
    lanes = Site.target.lanes

    @macro
    def step(a: Scatter, stage: int, at: int, update: int, count: int) -> None:
        """Stage 0 widens the output, 1 adds an update, and 2 rounds the sum."""
        narrow, wide = ir.VectorType(F32, count), ir.VectorType(F64, count)
        output, sums = a.output + 4 * at, a.doubles + 8 * at
        stages = {
            0: lambda: store(sums, doubled(load_as(output, narrow))),
            1: lambda: store(sums, load_as(sums, wide) + doubled(load_as(a.updates + 4 * update, narrow))),
        }
        switch(stage, stages, lambda: store(output, rounded(load_as(sums, wide))))

    def kernel(a: Scatter) -> None:
        for stage in range(3):
            is_sparse = stage == 1 or a.rows < a.entries
            rows, width = (a.rows, a.width) if is_sparse else (1, a.entries * a.width)
            for row in range(rows):
                first = read(a.offsets + 4 * row, "i32") * width if is_sparse else 0
                for at in range(0, width & -lanes, lanes):
                    step(a, stage, first + at, row * width + at, lanes)
                for at in range(width & -lanes, width):
                    step(a, stage, first + at, row * width + at, 1)

    return kernel


def accumulate(kind: str) -> Callable[[Accumulate], None]:
    """Floats are held as doubles meanwhile."""
    lanes, size = Site.target.lanes, KIND_BYTES[kind]

    @macro
    def values(address: int, count: int) -> Tile:
        stored = load_as(address, ir.VectorType(ELEMENTS[kind], count))
        return doubled(stored) if kind == "f32" else stored

    @macro
    def put(address: int, totals: Tile) -> None:
        store(address, rounded(totals) if kind == "f32" else totals)

    @macro
    def joined(a: Accumulate, totals: Tile, more: Tile) -> Tile:
        return _combined(a.operation, totals, more)

    def kernel(a: Accumulate) -> None:
        def columns(source: int, output: int, count: int) -> None:
            totals = values(source, count)
            put(output, totals)
            for step in range(1, a.steps):
                totals = joined(a, totals, values(source + step * a.columns * size, count))
                put(output + step * a.output_step, totals)

        whole = a.columns & -lanes
        for row in range(a.rows):
            source, output = a.source + row * a.steps * a.columns * size, a.output + row * a.output_row_step
            for at in range(0, whole * size, lanes * size):
                columns(source + at, output + at, lanes)
            for at in range(whole * size, a.columns * size, size):
                columns(source + at, output + at, 1)

    return kernel


def row_products() -> Callable[[RowProducts], None]:
    lanes = Site.target.lanes

    @macro
    def products(source: int, weights: int, count: int) -> Tile:
        x, y = (cast("sext", load(at, "i16"), I32) for at in (source, weights))
        return within(x * y, count, 0)

    @macro
    def zeros() -> Tile:
        return cast("bitcast", splat(0.0), I32)

    @macro
    def put(output: int, sums: Tile, bias: int) -> None:
        store(output, across_lanes("sum", sums) + cast("trunc", bias, I32))

    def kernel(a: RowProducts) -> None:
        source, output = a.source, a.output
        for _ in range(a.batch):
            for row in range(a.rows):
                sums, weights = zeros(), a.weights + 2 * row * a.columns
                for at in range(0, a.columns, lanes):
                    sums = sums + products(source + 2 * at, weights + 2 * at, a.columns - at)
                put(output, sums, read(a.bias + 4 * row, "i32") if a.bias else 0)
                source, output = source + 2 * a.columns, output + 4

    return kernel
