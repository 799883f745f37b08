"""What an application may put into a tensor and read from one."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from lite.core import Subgraph, Tensor
from lite.errors import ArgumentError, ArgumentTypeError, ShapeError, StateError, known_as
from lite.schema import Array, Shape, TensorType
from lite.schema.strings import string_objects

T = TypeVar("T")

_BAD_INDICES = {
    "tensor": "Invalid tensor index; Tensor with no shape found.",
    "node": "Invalid node index",
    "subgraph": "Invalid subgraph index; subgraph_index is out of range",
}


class _NoValueError(StateError, ArgumentError):
    """A tensor has nothing to read or to overwrite. LiteRT raises `ValueError` then."""


def item_at(items: Sequence[T], index: Any, kind: str, where: str) -> T:
    try:
        position = operator.index(index)
    except TypeError:
        remedy = "Pass an integer, such as the 'index' of a tensor's details."
        raise ArgumentTypeError(f"{index!r:.60} is not a {kind} index", remedy=remedy, where=where) from None
    if not 0 <= position < len(items):
        remedy = f"Use an index from 0 to {len(items) - 1}."
        error = ArgumentError(f"there is no {kind} {position}", remedy=remedy, where=where)
        raise known_as(_BAD_INDICES.get(kind, ""), error)
    return items[position]


def tensor_at(subgraph: Subgraph, index: Any) -> Tensor:
    return item_at(subgraph.tensors, index, "tensor", subgraph.where())


def as_shape(sizes: Any) -> Shape:
    """Whole floats are taken too, as LiteRT takes them."""
    try:
        sides = sizes.tolist() if isinstance(sizes, np.ndarray) and sizes.ndim else list(sizes)
        if set(map(type, sides)) == {int} and not isinstance(sizes, bytes):
            return tuple(sides)
        if not isinstance(sizes, str | bytes) and all(np.ndim(n) == 0 and n == int(n) for n in sides):
            return tuple(map(int, sides))
    except (TypeError, ValueError, OverflowError):
        pass
    raise ArgumentTypeError(f"{sizes!r:.60} is not a shape", remedy="Pass a list of integers.")


def require_free_dimensions(subgraph: Subgraph, tensor: Tensor, shape: Shape) -> None:
    if not tensor.fits(shape):
        signature = list(tensor.definition.shape_signature)
        raise known_as(
            "ResizeInputTensorStrict only allows mutating unknown dimensions",
            ShapeError(
                f"{tensor} cannot become {list(shape)}: its signature is {signature}",
                remedy="A strict resize changes only the dimensions that are -1 there; pass strict=False.",
                where=subgraph.where(),
            ),
        )


def as_value(subgraph: Subgraph, tensor: Tensor, given: Any, *, adopt_type: bool = False) -> Array:
    """`given` as an array of the tensor's type. With `adopt_type`, Python's own numbers take that type."""
    if type(given) is np.ndarray and given.dtype == tensor.dtype and not given.dtype.hasobject:
        return given
    try:
        is_plain = not hasattr(given, "dtype")
        if tensor.type is TensorType.STRING and (is_plain or np.asarray(given).dtype.kind in "OSUT"):
            strings = string_objects(given)
            return np.array([_encoded(item) for item in strings.flat], object).reshape(strings.shape)
        value = np.asarray(given)
        if adopt_type and is_plain and _may_adopt(value, tensor):
            value = np.asarray(given, tensor.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"the value for {tensor} is unfit: {error}", where=subgraph.where()) from None
    if value.dtype != tensor.dtype and (value.dtype.isnative or value.dtype.newbyteorder() != tensor.dtype):
        raise known_as(
            "Cannot set tensor: Got value of type",
            ArgumentError(
                f"a value of type {value.dtype.name} was given for {tensor}",
                remedy=_how_to_convert(tensor, value),
                where=subgraph.where(),
            ),
        )
    return value


def as_values(subgraph: Subgraph, given: Mapping[Tensor, Any]) -> dict[Tensor, Array]:
    """The arguments of a call, as arrays of their tensors' types."""
    return {tensor: as_value(subgraph, tensor, value, adopt_type=True) for tensor, value in given.items()}


def write(subgraph: Subgraph, tensor: Tensor, value: Array) -> None:
    """Copy in a value that `as_value` gave."""
    if tensor.is_known:
        raise ArgumentError(f"{tensor} is a constant", remedy="Set an input.", where=subgraph.where())
    if value.shape != tensor.shape:
        raise known_as(
            "Cannot set tensor: Dimension mismatch",
            ArgumentError(
                f"a value of shape {list(value.shape)} was given for {tensor}",
                remedy="Reshape the value, or call resize_tensor_input and allocate_tensors first.",
                where=subgraph.where(),
            ),
        )
    require_storage(subgraph, tensor)
    tensor.assign(value)


def require_storage(subgraph: Subgraph, tensor: Tensor) -> None:
    """Raise unless the tensor's storage is there, and holds nothing else between runs."""
    is_kept = tensor in subgraph.interface or tensor.is_variable or subgraph.shared.preserve_all_tensors
    if tensor.is_known or (is_kept and tensor.has_data):
        return
    writer = next((node for node in subgraph.nodes if tensor in node.outputs), None)
    if writer is not None and not is_kept:
        partitions = (node.partition for node in subgraph.planned_nodes())
        owner = next((p.delegate.name for p in partitions if p and writer.index in p.nodes_to_replace), None)
        place = f"it lies inside delegate {owner!r}" if owner else "its storage is reused"
        cause = f"{tensor} is an intermediate result, and {place}"
        remedy = "Make the interpreter with experimental_preserve_all_tensors=True to keep it."
    elif not subgraph.segments:
        cause, remedy = f"{tensor} has no storage yet", "Call allocate_tensors first."
    elif writer is None:
        cause, remedy = f"{tensor} has no storage, since no node writes it", "Use another tensor."
    else:
        cause, remedy = f"{tensor} has no value yet, since only a run tells its shape", "Call invoke first."
    raise known_as(
        "Tensor is unallocated; Tensor data is null",
        _NoValueError(cause, remedy=remedy, where=subgraph.where()),
    )


def scalar_or_array(value: Array) -> Any:
    """As LiteRT returns values: a number of rank 0 is a NumPy scalar."""
    return value if value.ndim or value.dtype.hasobject else value[()]


def _encoded(item: object) -> bytes:
    if not isinstance(item, str | bytes):
        raise TypeError(f"it holds a {type(item).__name__}, not str or bytes")
    return item.encode() if isinstance(item, str) else bytes(item)


def _may_adopt(value: Array, tensor: Tensor) -> bool:
    if tensor.dtype.kind in "iub":
        return value.size == 0 or (value.dtype.kind in "iu" and tensor.dtype.kind != "b")
    return value.dtype.kind in ("iufc" if tensor.dtype.kind == "c" else "iuf") and not tensor.dtype.hasobject


def _how_to_convert(tensor: Tensor, value: Array) -> str:
    if tensor.type is TensorType.STRING:
        return "Pass str or bytes."
    if value.dtype.hasobject and not value.ndim:
        return f"Pass an array, not a {type(value.item()).__name__}; inputs by name go in as keywords."
    if (quantization := tensor.quantization) and value.dtype.kind == "f" and tensor.dtype.kind in "iu":
        formula = f"round(value / {quantization.scale:.8g}) + {quantization.zero_point}"
        return f"Quantize it: {formula}, clipped to the range of {tensor.dtype} and cast to that type."
    return f"Convert it with np.asarray(value, '{tensor.dtype}')."
