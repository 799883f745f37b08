"""Matrix products."""

from __future__ import annotations

import math
from typing import NamedTuple

from lite.compiler.expressions import Activation
from lite.delegates.numba.calls.declaration import IMAGE_KINDS, Family, Variant, combinations
from lite.delegates.numba.calls.winograd import winograd_kinds
from lite.delegates.numba.target import Target


class Matmul(NamedTuple):
    """For each group and panel: output[pixel, :] = finish(sum of source[pixel, k] * weights[k, :])."""

    pixels: int = 0
    source: int = 0
    source_step: int = 0
    pixel_offsets: int = 0
    """If not 0, a table of each pixel's offset in the source, in place of `source_step`."""
    run_offsets: int = 0
    output: int = 0
    residual: int = 0
    """If not 0, the address of a tensor to add, laid out like the output."""
    row_scales: int = 0
    """For dynamic-range products: a float scale and a float zero point for each pixel."""
    row_scales_step: int = 0
    prefetch_step: int = 0
    is_far: int = 0
    """Whether the output or the residual is too large to be in the cache."""
    findings: int = 0
    """After a `Survey` or a `Sift`: what that found, and room for each pixel's unfinished tile.

    For AMX, these two are the start and the end of room for copies of some pixels' windows.
    """
    sums: int = 0
    output_offsets: int = 0
    """For a planar output: a table of each pixel's offset in it, in place of `output_step`."""
    plane_step: int = 0
    """With that: from one vector of a pixel's channels to the next."""
    groups: int = 1
    """From here on, nothing depends on the band or on the size of the images."""
    panels: int = 1
    last_lanes: int = 0
    """The channels in the last vector of a group's last panel."""
    source_group_step: int = 0
    runs: int = 1
    """A pixel's window is this many contiguous runs of `run_bytes`, so no patch matrix is ever made."""
    run_bytes: int = 0
    weights: int = 0
    weights_step: int = 0
    weights_panel_step: int = 0
    weights_group_step: int = 0
    output_step: int = 0
    output_group_step: int = 0
    channels: int = 0
    """A table with three rows of 4-byte values for each channel, the first of which is the bias."""
    channels_row_step: int = 0
    channels_group_step: int = 0
    activation: int = Activation.PLAIN
    low: float = -math.inf
    high: float = math.inf
    zero_point: float = 0.0
    own_scale: float = 0.0
    """From here on, a quantized residual sum: the scales are relative to that of the sum."""
    residual_scale: float = 0.0
    residual_zero_point: float = 0.0
    sum_low: float = 0.0
    sum_high: float = 0.0
    sum_zero_point: float = 0.0
    is_long: int = 0
    """For 16-bit outputs, whose runs are each a `Stretch`: whether the sums may need more than 32 bits."""


MATMUL_VARYING = Matmul._fields.index("groups")


class Stretch(NamedTuple):
    """A run, or as much of one as 32 bits can add up."""

    offset: int
    nbytes: int
    carries: int = False
    """Whether the sums are then cut down to `LOW_BITS`, and the rest put aside."""
    shift: int = 0
    """With a carry: how far the whole sums then move left."""


LOW_BITS = 16


def _with_widths(kinds: list[Variant], target: Target) -> list[Variant]:
    return [(*each, vectors + 1) for each in kinds for vectors in range(target.widest_panel(str(each[0])))]


def _products(target: Target) -> list[Variant]:
    """The kinds of the source, the weights and the output, the vectors of a panel, and perhaps a form.

    An output of "steps" is a byte less its zero point, as a float.
    """
    bytes_, shorts = (target.byte_source, "i8"), ("i16", "i16")
    kinds = [
        ("f32", "f32", "f32"),
        *combinations([bytes_, shorts], (*IMAGE_KINDS, "steps")),
        (*bytes_, "i32"),
    ]
    kinds += [("i16", "i8", "i16"), ("i16", "i16", "i16")]
    kinds += [("i16", "i16", "i32")] * ("u8" in winograd_kinds(target))
    kinds += [("bf16", "bf16", "f32")] * target.has_bfloat_kernels
    variants = _with_widths(kinds, target)
    return [*variants, *((*variant, "plain") for variant in variants if variant[2] != "i16")]


def in_best_form(variant: Variant, product: Matmul, target: Target, *, is_matrix: bool) -> Variant:
    """The rows of a matrix are one run each, and evenly spaced."""
    has_whole_turns = product.run_bytes % (4 * target.steps_at_once(str(variant[0]))) == 0
    is_plain = is_matrix and has_whole_turns and product.last_lanes == target.lanes and variant[2] != "i16"
    return (*variant, "plain") if is_plain else variant


MATMUL = Family("matmul.matmul", Matmul, _products)


def _narrow_products(target: Target) -> list[Variant]:
    """The kinds of the source and the output, and the channels."""
    kinds = [("f32", "f32"), *combinations(sorted({target.byte_source, "i16"}), ["u8"])]
    return combinations(kinds, range(1, min(target.lanes // 2, 4) + 1))


NARROW_MATMUL = Family("narrow.narrow_matmul", Matmul, _narrow_products)


class Shorten(NamedTuple):
    """From floats to bfloat16."""

    source: int
    output: int
    size: int


SHORTEN = Family("bfloats.shorten", Shorten, lambda target: [()] * target.has_bfloat_kernels)

MASK_BITS = 64


class Nonzeros(NamedTuple):
    """Of up to `MASK_BITS` values of a pixel."""

    mask: int
    source: int


class Survey(NamedTuple):
    """Note which values of a float `Matmul`'s source are not zero, then make one of two lists of calls."""

    pixels: int
    source: int
    source_step: int
    pixel_offsets: int
    run_offsets: int
    runs: int
    run_bytes: int
    masks: int
    """For each `MASK_BITS` values of each run, the `Nonzeros` of each pixel."""
    most_nonzeros: int
    sparse: int
    """The calls from here to `dense` are made for so many nonzeros or fewer, else those to `end`."""
    dense: int
    end: int


SURVEY = Family("sparse.survey", Survey, lambda target: [()] if target.sparse_tile_panels else [])
SPARSE_MATMUL = Family("sparse.sparse_matmul", Matmul, lambda target: combinations(target.sparse_tile_panels))

AMX_ROWS = 16
"""Of one of its registers. A row has up to 64 bytes, or as many steps of a sum as there are rows."""
AMX_PIXELS = 2 * AMX_ROWS


def amx_row_step(window_bytes: int) -> int:
    """An odd number of cache lines, so that the rows fall into different sets."""
    return (window_bytes + 63) & -64 | 64


def _amx_products(target: Target) -> list[Variant]:
    kinds = [*combinations([("u8", "i8")], (*IMAGE_KINDS, "steps")), ("bf16", "bf16", "f32")]
    return _with_widths(kinds, target) if target.has_amx else []


AMX_MATMUL = Family("amx.amx_matmul", Matmul, _amx_products)
