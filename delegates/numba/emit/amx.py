"""Calling a product of bytes or bfloat16s on AMX."""

from __future__ import annotations

from lite.compiler.values import ceil_div
from lite.delegates.numba.calls.declaration import Variant
from lite.delegates.numba.calls.products import (
    AMX_MATMUL,
    AMX_PIXELS,
    AMX_ROWS,
    MATMUL_VARYING,
    Matmul,
    amx_row_step,
)
from lite.delegates.numba.emitter import Emitter, Pattern
from lite.delegates.numba.target import Target

FEWEST_PIXELS = 8
"""An instruction takes as long for one pixel as for 16."""
_FEWEST_STEPS = 6
"""And as long for one step of the sum as for 16. With these its peak is three times that of `vpdpbusd`."""


def has_twin(variant: Variant, product: Matmul, target: Target) -> bool:
    """All instructions of a call take the same number of steps. A short sum does not pay for moving tiles."""
    steps = product.runs * product.run_bytes // 4
    is_even = any(steps % count == 0 for count in range(_FEWEST_STEPS, AMX_ROWS + 1))
    return steps >= AMX_ROWS and is_even and variant in AMX_MATMUL.variants(target)


class Tiling:
    """The call that takes a plain one's place."""

    def __init__(self, variant: Variant, product: Matmul) -> None:
        self._variant, self._product = variant, product
        self._row_step = amx_row_step(product.runs * product.run_bytes)
        self._pattern: Pattern | None = None

    def emit(
        self,
        code: Emitter,
        plain: bytes,
        reading: tuple[int, ...],
        scales: tuple[int, int],
        output: int,
        residual: int,
        is_far: bool,
        planes: tuple[int, int],
    ) -> None:
        # AMX rounds sums of floats in another way, and a result must not depend on how the pixels are cut up.
        if reading[0] < FEWEST_PIXELS and self._variant[0] != "bf16":
            code.calls += plain
            return
        self._pattern = self._pattern or code.pattern(
            AMX_MATMUL, self._variant, self._product, MATMUL_VARYING
        )
        block_bytes = AMX_PIXELS * self._row_step
        blocks = min(ceil_div(reading[0], AMX_PIXELS), ceil_div(code.cache_bytes // 4, block_bytes))
        copies = code.workspace(blocks * block_bytes + 64)
        code.calls += self._pattern.encoded(
            *reading, output, residual, *scales, 0, is_far, copies, copies + blocks * block_bytes, *planes
        )
