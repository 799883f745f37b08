"""Calling a float product in the way that skips zeros, if a run finds enough of them."""

from __future__ import annotations

from lite.compiler.values import ceil_div, rounded_up
from lite.delegates.numba.calls.declaration import Variant, bytes_of
from lite.delegates.numba.calls.products import (
    MASK_BITS,
    MATMUL_VARYING,
    SPARSE_MATMUL,
    SURVEY,
    Matmul,
    Nonzeros,
)
from lite.delegates.numba.emitter import Emitter, Pattern
from lite.delegates.numba.target import Target, nearest_cache_bytes

_DENSEST = 0.72
"""The share of nonzeros above which the dense kernel is quicker."""
_CACHE_SHARE = 0.75
"""Of the nearest cache, for a block of the weights."""
_FEWEST_PANELS = 3
"""For a layer that is narrower than the widest tile. With fewer, each sum waits for its last term."""


def _widest_tile(target: Target) -> int:
    """In panels."""
    widths, block_bytes = target.sparse_tile_panels, MASK_BITS * 4 * target.lanes * target.panel_vectors
    return min(int(_CACHE_SHARE * nearest_cache_bytes() / block_bytes), widths[-1])


def has_twin(variant: Variant, product: Matmul, target: Target) -> bool:
    """Whether there is a kernel that skips zeros for this call."""
    is_widest_float = variant == ("f32", "f32", "f32", target.panel_vectors)
    widths = target.sparse_tile_panels
    return bool(widths) and is_widest_float and product.panels >= min(_widest_tile(target), _FEWEST_PANELS)


class Skipping:
    """The calls that stand beside a dense one."""

    def __init__(self, code: Emitter, product: Matmul) -> None:
        self._survey = code.kernel(SURVEY, ())
        self._runs, self._run_bytes = product.runs, product.run_bytes
        row_bytes, depth = product.weights_step, product.run_bytes // 4
        widest = _widest_tile(code.target)
        self._mask_bytes, self._tile_bytes = (
            bytes_of(Nonzeros) * product.runs * ceil_div(depth, MASK_BITS),
            widest * row_bytes,
        )
        self._most_nonzeros = _DENSEST * product.runs * depth
        self._parts: list[tuple[Pattern, int]] = []
        """With the first vector of each."""
        tiles = ceil_div(product.panels, widest)
        (narrow, wider), first = divmod(product.panels, tiles), 0
        for width, count in ((narrow + 1, wider), (narrow, tiles - wider)):
            if count:
                part = product._replace(
                    panels=width * count,
                    last_lanes=product.last_lanes
                    if first + width * count == product.panels
                    else code.target.lanes,
                    weights=product.weights + first * product.weights_panel_step,
                    channels=product.channels + first * row_bytes,
                )
                self._parts.append(
                    (
                        code.pattern(SPARSE_MATMUL, (width,), part, MATMUL_VARYING),
                        first * code.target.panel_vectors,
                    )
                )
                first += width * count

    def emit(
        self,
        code: Emitter,
        dense: bytes,
        reading: tuple[int, ...],
        scales: tuple[int, int],
        output: int,
        residual: int,
        is_far: bool,
        planes: tuple[int, int],
    ) -> None:
        """`reading` has the first five fields of a `Matmul`, with which a `Survey` begins too. `planes` has
        its `output_offsets` and `plane_step`."""
        pixels = reading[0]
        masks_bytes = rounded_up(pixels * self._mask_bytes, 64)
        masks, calls = code.workspace(masks_bytes + pixels * self._tile_bytes), b""
        for pattern, vector in self._parts:
            offset = vector * (planes[1] or 4 * code.target.lanes)
            added = residual and residual + offset
            calls += pattern.encoded(
                *reading, output + offset, added, *scales, 0, is_far, masks, masks + masks_bytes, *planes
            )
        rest = (
            self._runs,
            self._run_bytes,
            masks,
            int(pixels * self._most_nonzeros),
            *code.nested(calls, dense),
        )
        code.calls += SURVEY.layout.pack(self._survey, SURVEY.layout.size, *reading, *rest)
