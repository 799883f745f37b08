"""What a product with constant weights needs at any shape: its packed weights, and patterns of its calls."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from lite.compiler.ops.layers import requantization_scales
from lite.compiler.values import rounded_up
from lite.core import aligned_array
from lite.delegates.numba.calls.declaration import Variant
from lite.delegates.numba.calls.products import MATMUL, MATMUL_VARYING, NARROW_MATMUL, Matmul, in_best_form
from lite.delegates.numba.constants import Packed, shared
from lite.delegates.numba.emit import amx, narrow, sifting, sparse
from lite.delegates.numba.emit.long_sums import LongSums, halves_of
from lite.delegates.numba.emit.panels import Panels, pack, panel_widths, runs_of
from lite.delegates.numba.emitter import Emitter, Pattern
from lite.delegates.numba.ops import Product
from lite.schema import Array

Twin: TypeAlias = sparse.Skipping | sifting.Sifting | amx.Tiling


class PanelCall(NamedTuple):
    """For some groups, and some panels of one width."""

    pattern: Pattern
    source_offset: int
    first_channel: int
    panel_step_bytes: int
    """What one step of the sum reads of a panel."""
    tile_rows: int
    twin: Twin | None
    """A quicker way that suits some sources."""


def weights_kind(op: Product) -> str:
    return op.source.kind if op.weights.scales is None else "i8" if op.weights.fits_bytes else "i16"


class ProductLayout:
    """It keeps nothing of the op that a resize changes."""

    def __init__(self, op: Product, code: Emitter) -> None:
        target, (channels, taps_y, taps_x, depth) = code.target, op.weights.shape
        self.widths = panel_widths(channels // op.groups, op.source.kind, target)
        self._runs = taps_y * taps_x // op.joined_taps
        self._run_bytes = rounded_up(op.joined_taps * depth * op.source.itemsize, 4)
        in_halves = op.weights.has_16_bits
        weights, packed_runs = (
            (halves_of(op.weights), 2 * self._runs) if in_halves else (op.weights, self._runs)
        )
        self._steps = packed_runs * self._run_bytes // 4
        layout = (op.groups, packed_runs, op.source.kind, weights_kind(op))
        self._is_narrow = narrow.share_of_time(op, target) < 1

        def packed() -> Packed:
            if self._is_narrow:
                return narrow.pack(weights, packed_runs, op.source.kind, target)
            return pack(weights, *layout, target, code.slab)

        self.weights = shared(
            weights.key, (*layout, target.lanes, target.panel_vectors, self._is_narrow), packed
        )
        self.long_sums: LongSums | None = None
        self._is_long = False
        if op.output.kind == "i16":
            self.long_sums = LongSums(self._runs, self._run_bytes, weights_kind(op), in_halves)
            self._is_long = self.long_sums.is_long(_integer_biases(op, self.weights))
            self._runs = len(self.long_sums.stretches(range(self._runs)))
        self.channels = _channel_table(op, self.weights, self.long_sums, sum(self.widths) * target.lanes)
        if self._is_narrow:
            self.channels.array[:] = self.channels.array[..., np.arange(target.lanes) % channels]
        self._calls: dict[tuple[int, ...], list[PanelCall]] = {}

    def calls(self, op: Product, code: Emitter, columns: tuple[int, int] | None = None) -> list[PanelCall]:
        """For all channels, or for a range of the groups, or if there is only one, of the panels."""
        key = (*(columns or (0, 0)), op.expects_zeros, op.phases, op.is_pointwise)
        if key not in self._calls:
            groups = range(*columns) if columns and op.groups > 1 else range(op.groups)
            runs = runs_of(self.widths, *columns) if columns and op.groups == 1 else runs_of(self.widths)
            self._calls[key] = [self._call(op, code, groups, panels) for panels in runs]
        return self._calls[key]

    def _call(self, op: Product, code: Emitter, groups: range, panels: Panels) -> PanelCall:
        lanes, epilogue, output = code.target.lanes, op.epilogue, op.output
        channels, vectors = op.weights.shape[0] // op.groups, sum(self.widths)
        group_bytes = op.weights.shape[3] * op.source.itemsize
        vector_bytes, first_vector = (
            self.weights.nbytes // (op.groups * vectors),
            groups.start * vectors + panels.first,
        )
        step_bytes = panels.vectors * vector_bytes // self._steps
        own, residual = epilogue.before_sum or output, epilogue.residual or output
        arguments = Matmul(
            groups=len(groups),
            panels=panels.number,
            last_lanes=min(channels - (panels.end - 1) * lanes, lanes),
            source_group_step=group_bytes,
            runs=self._runs,
            run_bytes=self._run_bytes,
            weights=self.weights.address + first_vector * vector_bytes,
            weights_step=step_bytes,
            weights_panel_step=panels.vectors * vector_bytes,
            weights_group_step=vectors * vector_bytes,
            output_step=output.shape[3] * output.itemsize,
            output_group_step=channels * output.itemsize,
            channels=self.channels.address + first_vector * lanes * 4,
            channels_row_step=op.groups * vectors * lanes * 4,
            channels_group_step=vectors * lanes * 4,
            activation=epilogue.activation,
            low=epilogue.bounds[0],
            high=epilogue.bounds[1],
            zero_point=own.zero_point,
            own_scale=own.scale / output.scale,
            residual_scale=residual.scale / output.scale,
            residual_zero_point=residual.zero_point,
            sum_low=epilogue.sum_bounds[0],
            sum_high=epilogue.sum_bounds[1],
            sum_zero_point=output.zero_point,
            is_long=self._is_long,
        )
        if self._is_narrow:
            kinds = (op.source.kind, output.kind, channels)
            return PanelCall(code.pattern(NARROW_MATMUL, kinds, arguments, MATMUL_VARYING), 0, 0, 0, 1, None)
        gives_steps = op.phases > 0 and op.weights.scales is not None and not op.on_the_fly
        variant = (op.source.kind, weights_kind(op), "steps" if gives_steps else output.kind, panels.vectors)
        return PanelCall(
            pattern=code.pattern(
                MATMUL,
                in_best_form(variant, arguments, code.target, is_matrix=op.is_pointwise),
                arguments,
                MATMUL_VARYING,
            ),
            source_offset=groups.start * group_bytes,
            first_channel=groups.start * channels + panels.first * lanes,
            panel_step_bytes=step_bytes,
            tile_rows=code.target.tile_rows(panels.vectors),
            twin=self._twin(op, code, variant, arguments, panels) if op.groups == 1 else None,
        )

    def _twin(
        self, op: Product, code: Emitter, variant: Variant, arguments: Matmul, panels: Panels
    ) -> Twin | None:
        if op.expects_zeros and sparse.has_twin(variant, arguments, code.target):
            return sparse.Skipping(code, arguments)
        if amx.has_twin(variant, arguments, code.target):
            return amx.Tiling(variant, arguments)
        if op.weights.has_16_bits or not sifting.has_twin(
            variant, arguments, op.source.zero_point, code.target
        ):
            return None
        assert self.weights.sums is not None
        channels = slice(panels.first * code.target.lanes, panels.end * code.target.lanes)
        weights = self.weights.array[0, channels].view(np.int8 if op.weights.fits_bytes else np.int16)
        weights = weights.reshape(panels.number, self._runs, self._run_bytes // 4, -1, 2)
        return sifting.Sifting(
            variant, arguments, weights, self.weights.sums[0, channels], op.source.zero_point, code.target
        )


def _integer_biases(op: Product, weights: Packed) -> Array:
    """They also take the source's zero point out of the sums."""
    assert weights.sums is not None
    bias = 0 if op.epilogue.bias is None else op.epilogue.bias
    return np.asarray(bias - op.source.zero_point * weights.sums.ravel())


def _channel_table(op: Product, weights: Packed, long_sums: LongSums | None, padded_channels: int) -> Packed:
    channels, epilogue, sums = op.weights.shape[0], op.epilogue, weights.sums
    table = np.zeros((3, channels), np.float32)
    bias = 0 if epilogue.bias is None else epilogue.bias
    if sums is None or op.weights.scales is None:
        table[0], table[1] = bias, 0 if epilogue.slopes is None else epilogue.slopes
    elif op.on_the_fly:
        table[0], table[1], table[2] = bias, op.weights.scales, sums.ravel()
    else:
        biases, words = _integer_biases(op, weights), table.view(np.int32)
        words[0], words[2] = long_sums.bias_rows(biases) if long_sums else (biases, 0)
        table[1] = requantization_scales(op.source, op.weights.scales, epilogue.before_sum or op.output)
    padded = aligned_array((3, op.groups, padded_channels), table.dtype)
    padded[:, :, : channels // op.groups] = table.reshape(3, op.groups, -1)
    return Packed(padded)
