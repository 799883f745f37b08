"""The CPU, as the compiler sees it."""

from __future__ import annotations

from lite.compiler.expressions import Activation
from lite.compiler.graph import Backend, Graph
from lite.compiler.ops.base import Op
from lite.compiler.ops.elementwise import Elementwise, Lanewise
from lite.compiler.ops.layers import Convolution, Depthwise, Layer, why_outsize
from lite.compiler.ops.recurrence import Loop
from lite.compiler.ops.rows import Softmax
from lite.compiler.ops.strided import StridedElementwise, StridedMatmul
from lite.compiler.ops.whole import WHOLE_OPS
from lite.delegates.numba.calls.elementwise import LANEWISE_OPERATIONS
from lite.delegates.numba.emit.batch_matmul import reads_in_place
from lite.delegates.numba.emit.elementwise import has_layout, reads_in_rows
from lite.delegates.numba.emit.loop import Repetition
from lite.delegates.numba.passes.bfloats import use_bfloats
from lite.delegates.numba.passes.dynamic_range import quantize_images
from lite.delegates.numba.passes.maxima import separate_maxima
from lite.delegates.numba.passes.planes import slide_in_place, use_planes
from lite.delegates.numba.passes.staging import stage_operands
from lite.delegates.numba.passes.tables import use_tables
from lite.delegates.numba.passes.winograd import suits_winograd, use_winograd
from lite.delegates.numba.passes.zeros import expect_zeros
from lite.delegates.numba.target import Target

_MOST_CYCLES_A_TURN = 1e6
"""A larger body gains more from running as a partition of its own, on all threads."""


class CpuBackend(Backend):
    name = "numba"

    def __init__(self, target: Target, *, fuse: bool = True) -> None:
        self.target, self._fuse = target, fuse

    def why_not(self, op: Op) -> str | None:
        if isinstance(op, Elementwise):
            return None if has_layout(op.output.shape, op.inputs) else "its broadcasting is too tangled"
        if isinstance(op, StridedElementwise | StridedMatmul):
            is_direct = reads_in_rows(op) if isinstance(op, StridedElementwise) else reads_in_place(op)
            return None if is_direct else "its kernel wants contiguous rows"
        if isinstance(op, Lanewise):
            is_known = op.operation in LANEWISE_OPERATIONS.get((op.x.kind, op.output.kind), ())
            return None if is_known else f"there is no native {op.operation.name} for this type"
        if isinstance(op, WHOLE_OPS):
            return "there is no native kernel for this operator"
        if isinstance(op, Layer) and (reason := why_outsize(op.vertical, op.horizontal)):
            return reason
        if isinstance(op, Depthwise) and op.source.shape[3] != op.output.shape[3]:
            return "its kernel has one filter for each channel"
        if isinstance(op, Softmax) and not 1e-30 < op.factor < 1e30:
            return "beta is not a positive number of ordinary size"
        if isinstance(op, Convolution):
            is_fused = op.epilogue.residual is not None or op.epilogue.activation != Activation.PLAIN
            if is_fused and suits_winograd(op, self.target):
                return "Winograd's output transform adds a bias and clamps, and no more"
        elif isinstance(op, Loop) and op.has_own_subgraph:
            is_large = Repetition(op, self.target).turn_cycles > _MOST_CYCLES_A_TURN
            return "its body is large enough to run as a partition of its own" if is_large else None
        return None

    def rewrite(self, graph: Graph) -> None:
        use_tables(graph, self.target)
        separate_maxima(graph)
        quantize_images(graph, self.target)
        use_winograd(graph, self.target)
        stage_operands(graph, self.target)
        if self.allows_half_precision and self.target.multiplies_bfloats:
            use_bfloats(graph)
        expect_zeros(graph)
        if self._fuse:
            use_planes(graph, self.target)
        slide_in_place(graph, self.target)
