"""Chains over a batch that cost next to nothing to plan, for a shape that may never come again.

A band is one image. All images take the same calls but for their addresses, so two are emitted, and the rest
follow by arithmetic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lite.delegates.numba.chains import Chain
from lite.delegates.numba.emit.primitive import Primitive
from lite.delegates.numba.emitter import Emitter
from lite.delegates.numba.ops import Product, SlidingDepthwise
from lite.delegates.numba.target import core_cache_bytes


def chains_by_image(primitives: Sequence[Primitive]) -> list[list[Primitive]]:
    """The inverted residuals whose widest value would not stay in the cache. Any other primitive is alone."""
    chains = [[primitive] for primitive in primitives]
    middles = [at for at, each in enumerate(primitives) if _is_crowded(each)]
    uses = Counter(value.buffer for each in primitives for value in each.inputs) if middles else {}
    for at in middles:
        before, layer, after = chains[at - 1], primitives[at], primitives[at + 1 : at + 2]
        if len(before) != 1 or before[0].output.buffer is not layer.inputs[0].buffer:
            continue
        before.append(chains[at].pop())
        output = layer.output
        is_inner = output.buffer.outside is None and uses.get(output.buffer) == 1
        if is_inner and after and isinstance(op := after[0].op, Product) and op.source == output:
            before += [] if op.phases or op.on_the_fly else [chains[at + 1].pop()]
    return list(filter(None, chains))


def _is_crowded(primitive: Primitive) -> bool:
    op = primitive.op
    return (
        isinstance(op, SlidingDepthwise)
        and op.is_planar
        and op.source.shape[0] > 1
        and op.source.nbytes > core_cache_bytes()
    )


def emit_by_image(chain: Sequence[Primitive], code: Emitter, images: int) -> int:
    """As `Chain.emit`."""
    rows, plan, lists = chain[-1].rows // images, Chain(chain), (code.calls, code.instructions)
    starts = list(map(len, lists))
    scratch_bytes = max(plan.emit(code, [(image * rows, (image + 1) * rows)]) for image in (0, 1))
    for words, start in zip(lists, starts, strict=True):
        first, second = np.frombuffer(words[start:], np.int64).reshape(2, -1)
        words += (first + np.arange(2, images)[:, None] * (second - first)).tobytes()
    return scratch_bytes
