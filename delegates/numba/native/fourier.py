"""Spectra of real signals, in double precision as the reference kernels compute them."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from lite.delegates.numba.calls.elementwise import Magnitudes
from lite.delegates.numba.calls.rows import Fourier
from lite.delegates.numba.native.arithmetic import fma, minimum, rows_from, select, sqrt, trailing_zeros
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import load_as, read, steps, store
from lite.delegates.numba.native.tile import (
    F32,
    F64,
    Site,
    Tile,
    cast,
    shuffle,
    single,
    stacked,
)


def real_fourier() -> Callable[[Fourier], None]:
    """Each lane has a row. Its pairs of samples are taken as complex numbers, and untangled at the end."""
    height, vector = Site.target.lanes // 2, 4 * Site.target.lanes

    def number(address: int) -> Tile:
        return load_as(address + steps(2) * vector, ir.VectorType(F64, height))

    def turned(x: Tile, twiddle: int) -> Tile:
        (real, imaginary), (cosine, sine) = x, load_as(twiddle + steps(2) * 8, F64)
        return stacked([fma(real, cosine, -imaginary * sine), fma(real, sine, imaginary * cosine)])

    def put(address: int, x: Tile) -> None:
        store(address + steps(2) * vector, x)

    @macro
    def put_samples(place: int, sources: Tile, count: int) -> None:
        """From each row a pair, of which `count` are there."""
        pairs = load_as(sources, ir.VectorType(F32, 2)).cells
        while len(pairs) > 1:
            size = 2 * pairs[0][0].type.count
            pairs = [[shuffle(a, b, range(size))] for (a,), (b,) in zip(pairs[::2], pairs[1::2], strict=True)]
        ((both,),) = pairs
        parts = [single(shuffle(both, both, range(part, 2 * height, 2))) for part in range(2)]
        put(place, cast("fpext", select(steps(2) < count, stacked(parts), 0.0), F64))

    @macro
    def two_points(first: int) -> None:
        x, y = number(first), number(first + 2 * vector)
        put(first, x + y)
        put(first + 2 * vector, x - y)

    @macro
    def four_points(first: int, span: int, twiddles: int, offset: int) -> None:
        """Two rounds of butterflies. `offset` is that of the second round's twiddle."""
        x = [number(first + point * span) for point in range(4)]
        near, far = (turned(x[point], twiddles + 2 * offset) for point in (1, 3))
        even, (real, imaginary) = (turned(each, twiddles + offset) for each in (x[2] + far, x[2] - far))
        odd, total, difference = stacked([imaginary, -real]), x[0] + near, x[0] - near
        for point, result in enumerate([total + even, difference + odd, total - even, difference - odd]):
            put(first + point * span, result)

    @macro
    def untangle(outputs: Tile, own: int, mirrored: int, twiddle: int) -> None:
        (a, b), (c, d) = number(own), number(mirrored)
        total = stacked([a + c, b - d]) + turned(stacked([b + d, c - a]), twiddle)
        real, imaginary = (part.only for part in cast("fptrunc", total * 0.5, F32))
        store(outputs, Tile([[shuffle(real, imaginary, [lane, lane + height])] for lane in range(height)]))

    def kernel(a: Fourier) -> None:
        half, present = a.length >> 1, minimum(a.columns, a.length)
        end, is_odd = a.workspace + a.length * vector, trailing_zeros(half) & 1
        for first in range(0, a.rows, height):
            rows = rows_from(first, height, a.rows)
            sources, outputs = rows * (4 * a.columns) + a.source, rows * (8 * half + 8) + a.output
            for pair in range(half):
                place = a.workspace + read(a.order + 8 * pair) * (2 * vector)
                put_samples(place, sources + minimum(8 * pair, 4 * present), present - 2 * pair)
            for at in range(a.workspace, end if is_odd else a.workspace, 4 * vector):
                two_points(at)
            span, twiddle_step = 2 * vector << is_odd, 8 * half >> is_odd
            while span < a.length * vector:
                for group in range(a.workspace, end, 4 * span):
                    offset = 0
                    for at in range(group, group + span, 2 * vector):
                        four_points(at, span, a.twiddles, offset)
                        offset += twiddle_step
                span, twiddle_step = 4 * span, twiddle_step >> 2
            for k in range(half + 1):
                own, mirrored = (k & half - 1) * 2 * vector, (-k & half - 1) * 2 * vector
                untangle(outputs + 8 * k, a.workspace + own, a.workspace + mirrored, a.twiddles + 16 * k)

    return kernel


def magnitudes() -> Callable[[Magnitudes], None]:
    lanes = Site.target.lanes

    @macro
    def of_vector(source: int) -> Tile:
        pairs = cast("fpext", load_as(source, ir.VectorType(F32, 2 * lanes)), F64).only
        real, imaginary = (single(shuffle(pairs, pairs, range(part, 2 * lanes, 2))) for part in range(2))
        return cast("fptrunc", sqrt(real * real + imaginary * imaginary), F32)

    def kernel(a: Magnitudes) -> None:
        for at in range(0, a.size, lanes):
            store(a.output + 4 * at, of_vector(a.source + 8 * at), a.size - at)

    return kernel
