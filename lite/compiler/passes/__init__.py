"""Rewrites that suit any back end, one to a file. Each changes the graph in place."""

from __future__ import annotations

from lite.compiler.graph import Graph
from lite.compiler.passes.attention import recognise_attention
from lite.compiler.passes.dead_code import remove_dead_code
from lite.compiler.passes.epilogues import fuse_epilogues
from lite.compiler.passes.expressions import fuse_expressions
from lite.compiler.passes.fewest_pixels import use_fewest_pixels
from lite.compiler.passes.in_place import update_in_place
from lite.compiler.passes.layer_norm import recognise_layer_norms
from lite.compiler.passes.padding import fold_padding
from lite.compiler.passes.rotary import recognise_rotations
from lite.compiler.passes.softmax_scale import fold_softmax_scales
from lite.compiler.passes.transposes import cancel_transposes
from lite.compiler.passes.unread_channels import skip_unread_channels
from lite.compiler.passes.unread_pixels import skip_unread_pixels
from lite.compiler.passes.views import forward_views

_FUSING = (
    recognise_layer_norms,
    recognise_attention,
    recognise_rotations,
    remove_dead_code,
    cancel_transposes,
    use_fewest_pixels,
    fold_padding,
    fold_softmax_scales,
    fuse_epilogues,
    skip_unread_pixels,
    skip_unread_channels,
    fuse_expressions,
    forward_views,
)


def fuse(graph: Graph) -> None:
    for rewrite in _FUSING:
        rewrite(graph)


def fit_to_backend(graph: Graph) -> None:
    graph.backend.rewrite(graph)
    remove_dead_code(graph)
    update_in_place(graph)


def optimise(graph: Graph, *, fused: bool = True) -> None:
    """Unless it is `fused`, no op does the work of more than one node."""
    if fused:
        fuse(graph)
    fit_to_backend(graph)
