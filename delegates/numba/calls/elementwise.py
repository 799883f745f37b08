"""The element-wise machine, tables, and exact operations on each element."""

from __future__ import annotations

from typing import NamedTuple

from lite.compiler.expressions import BINARY, Opcode, Operation
from lite.delegates.numba.calls.declaration import Family, combinations


class Instruction(NamedTuple):
    """One opcode on one block. The output, x and y each have an address, the step from row to row, and
    1 for a tensor, which the block moves over, or 0 for a register."""

    kernel: int
    top: int
    """This and the next three are the block, which the machine fills in."""
    left: int
    rows: int
    columns: int
    pitch: int
    """If not 0, the elements from row to row in all three, so that the block can be taken as one row."""
    output: int
    output_step: int
    output_moves: int
    x: int
    x_step: int
    x_moves: int
    y: int
    y_step: int
    y_moves: int
    p0: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    p3: float = 0.0


class Elementwise(NamedTuple):
    """Run a list of instructions on each block of a matrix."""

    rows: int
    columns: int
    block_rows: int
    block_columns: int
    instructions: int
    instruction_count: int


OUTPUT_KINDS = {Opcode.QUANTIZE: ("f32", "u8", "i16"), Opcode.TO_HALF: ("f32", "f16")}
"""The opcodes that can store something other than floats."""


def last_operand_kinds(opcode: Opcode) -> tuple[str, ...]:
    """Any other operand is float. A "scalar" is a float that is the same all along a row."""
    if opcode == Opcode.AFFINE:
        return "f32", "scalar", "u8", "i8", "i16", "f16"
    return ("f32", "scalar") if opcode in BINARY else ("f32",)


def instruction_kinds(opcode: Opcode) -> tuple[str, ...]:
    """Those of all the opcode's kernels."""
    return OUTPUT_KINDS.get(opcode) or last_operand_kinds(opcode)


ELEMENTWISE = Family("elementwise.elementwise", Elementwise)
INSTRUCTION = Family(
    "elementwise.instruction",
    Instruction,
    lambda _: [(opcode.name, kind) for opcode in Opcode for kind in instruction_kinds(opcode)],
)


class Lookup(NamedTuple):
    source: int
    output: int
    size: int
    table: int


LOOKUP = Family("lookup.lookup", Lookup, lambda _: combinations(("u8", "i16")))


class Lanewise(NamedTuple):
    """A step is the operand's element size, or 0 for one that is a single vector of equal values."""

    output: int
    x: int
    y: int
    x_step: int
    y_step: int
    size: int
    operation: int


class Choice(NamedTuple):
    """`x` where the mask is set, and else `y`. The steps are as in `Lanewise`."""

    output: int
    mask: int
    x: int
    y: int
    mask_step: int
    x_step: int
    y_step: int
    size: int


def _operations(names: str) -> tuple[Operation, ...]:
    return tuple(Operation[name] for name in names.split())


_COMPARISONS = _operations("LESS LESS_EQUAL EQUAL NOT_EQUAL")
_ON_INTEGERS = _operations("MINIMUM MAXIMUM ADD SUB MUL AND XOR SHIFT_RIGHT DIV FLOOR_DIV FLOOR_MOD")
LANEWISE_OPERATIONS = {
    ("f32", "u8"): _COMPARISONS,
    ("f32", "f32"): _operations("POW ATAN2 FLOOR_DIV FLOOR_MOD"),
    ("f32", "i64"): _operations("TO_INT64 TO_FLOAT64"),
    ("u8", "u8"): _COMPARISONS + _operations("MINIMUM MAXIMUM"),
    ("i32", "f32"): _operations("TO_FLOAT32"),
    ("i32", "i16"): _operations("TO_INT16"),
    ("i32", "i64"): _operations("TO_INT64"),
    ("i64", "f32"): _operations("TO_FLOAT32 FROM_FLOAT64"),
    **{(kind, kind): _ON_INTEGERS for kind in ("i32", "i64")},
    **{(kind, "u8"): _COMPARISONS + _operations("TO_INT8") for kind in ("i32", "i64")},
    **{(kind, "i32"): _operations("TO_INT32") for kind in ("f32", "u8", "i8", "i16", "i64")},
}
"""By the kinds of the operands and of the output."""
LANEWISE = Family("lanewise.lanewise", Lanewise, lambda _: list(LANEWISE_OPERATIONS))
CHOOSE = Family("logic.choose", Choice, lambda _: combinations(("u8", "i16", "i32", "i64")))


class Magnitudes(NamedTuple):
    output: int
    source: int
    size: int


MAGNITUDES = Family("fourier.magnitudes", Magnitudes)
