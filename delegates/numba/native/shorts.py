"""What 16-bit tensors need around their products: operands in pairs, softmax, and checks of values."""

from __future__ import annotations

from collections.abc import Callable

from lite.compiler.values import KIND_BYTES
from lite.delegates.numba.calls.declaration import Fault, offsets_in
from lite.delegates.numba.calls.shorts import Check, Pairs, TabledSoftmax
from lite.delegates.numba.native.arithmetic import (
    across_lanes,
    across_rows,
    leading_zeros,
    maximum,
    minimum,
    select,
    within,
)
from lite.delegates.numba.native.macro import macro
from lite.delegates.numba.native.memory import (
    first_lanes,
    load,
    load_integers,
    read,
    splat,
    steps,
    store,
    write,
)
from lite.delegates.numba.native.tile import I16, I32, I64, Site, Tile, as_int, cast

_LOOKUPS_AT_ONCE = 8


@macro
def _in_lanes(number: int) -> Tile:
    return splat(cast("trunc", number, I32))


def pairs(kind: str) -> Callable[[Pairs], None]:
    lanes, size = Site.target.lanes, KIND_BYTES[kind]

    @macro
    def put(a: Pairs, output: int, upper: int, lower: int, count: int) -> None:
        first, second = (load_integers(row, kind) - _in_lanes(a.zero_point) for row in (upper, lower))
        second = select(upper == lower, second * 0, second)
        if kind == "i16":
            store(output + a.low_halves, first & 255 | (second & 255) << 16, count)
            first, second = first >> 8, second >> 8
        store(output, first & 0xFFFF | second << 16, count)

    def kernel(a: Pairs) -> None:
        row_bytes = a.columns * size
        for matrix in range(a.matrices):
            source, output = a.source + matrix * a.rows * row_bytes, a.output + matrix * a.output_step
            for row in range(0, a.rows, 2):
                upper, lower = source + row * row_bytes, source + minimum(row + 1, a.rows - 1) * row_bytes
                for at in range(0, a.columns, lanes):
                    put(a, output + 4 * at, upper + at * size, lower + at * size, a.columns - at)
                output += 4 * a.columns

    return kernel


def tabled_softmax() -> Callable[[TabledSoftmax], None]:
    """Bit for bit as the reference kernel, whose tables are many steps from the true function.

    The output's row holds first each value's distance from the largest, and then its exponential.
    """
    lanes = Site.target.lanes

    @macro
    def raised(peaks: Tile, source: int, count: int) -> Tile:
        return maximum(peaks, within(load_integers(source, "i16"), count, peaks))

    @macro
    def distances(a: TabledSoftmax, peak: Tile, source: int) -> Tile:
        return cast("trunc", minimum(peak - load_integers(source, "i16"), _in_lanes(a.farthest)), I16)

    @macro
    def look_up(a: TabledSoftmax, place: int, count: int) -> int:
        """In place. It returns their sum."""
        places = steps(count) * 2 + place
        terms = read((read(places, "i16") & 0xFFFF) * 2 + a.exponentials, "i16")
        write(places, terms, "i16")
        return as_int(across_rows("sum", terms))

    @macro
    def shares(place: int, factor: int, shift: int) -> Tile:
        products = load_integers(place, "i16") * _in_lanes(factor) + _in_lanes(1 << shift - 1)
        return cast("trunc", minimum(products >> _in_lanes(shift), 32767), I16)

    def kernel(a: TabledSoftmax) -> None:
        whole = a.columns & -_LOOKUPS_AT_ONCE
        for row in range(a.rows):
            source, output = a.source + 2 * row * a.columns, a.output + 2 * row * a.columns
            peaks, total = _in_lanes(-32768), 0
            for at in range(0, a.columns, lanes):
                peaks = raised(peaks, source + 2 * at, a.columns - at)
            peak = across_lanes("max", peaks)
            for at in range(0, a.columns, lanes):
                store(output + 2 * at, distances(a, peak, source + 2 * at), a.columns - at)
            for at in range(0, whole, _LOOKUPS_AT_ONCE):
                total += look_up(a, output + 2 * at, _LOOKUPS_AT_ONCE)
            for at in range(whole, a.columns):
                total += look_up(a, output + 2 * at, 1)
            # The total is 2**shift times a number from 1 up to 2, which has 30 bits after its point here.
            shift = 63 - leading_zeros(total)
            normalized = (total << 62 - shift) >> 32
            factor = read(a.reciprocals + 2 * minimum((normalized + 2**13 >> 14) - 2**16, 2**16 - 1), "i16")
            for at in range(0, a.columns, lanes):
                store(output + 2 * at, shares(output + 2 * at, factor, minimum(shift, 31)), a.columns - at)

    return kernel


def check(kind: str) -> Callable[[Check], None]:
    lanes, size, fault = Site.target.lanes, KIND_BYTES[kind], offsets_in(Fault)

    @macro
    def noted(a: Check, found: Tile, at: int) -> Tile:
        values = load_integers(a.source + at * size, kind)
        is_refused = (values >= _in_lanes(a.low)) & (values <= _in_lanes(a.high)) & first_lanes(a.size - at)
        return found | cast("zext", is_refused, I32)

    @macro
    def has_any(found: Tile) -> int:
        return as_int(cast("zext", across_lanes("max", found), I64))

    def kernel(a: Check) -> None:
        found = _in_lanes(0)
        for at in range(0, a.size, lanes):
            found = noted(a, found, at)
            store(a.output + at * size, load(a.source + at * size, kind), a.size - at)
        if has_any(found):
            write(a.fault + fault.code, a.fault_code)

    return kernel
