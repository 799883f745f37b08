"""What a simple delegate is given to compile, and the checks of what its author's functions return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lite.core import Context, Node, Tensor
from lite.errors import DelegateError, quoted
from lite.schema import Array

Compiled = Callable[..., Array | Sequence[Array]]
Calls = Sequence[Callable[[], None]]


class RepeatableRun:
    """The base of a compiled partition that can run again without its checks."""

    def calls(self) -> Calls | None:
        """As `Repeatable.calls`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Partition:
    """Nodes to compile, in running order, with the present shapes on all their tensors.

    Whatever is known before the run (weights, float16 weights made float32, shape arithmetic) is
    neither a node nor an input here: read it from `tensor.data` where `tensor.is_known`.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    context: Context


@dataclass(frozen=True)
class InPlace:
    """A compiled function, called on its partition's tensors."""

    function: Compiled
    partition: Partition

    @property
    def nbytes(self) -> int | None:
        return getattr(self.function, "nbytes", None)

    def __call__(self) -> None:
        inputs, outputs = self.partition.inputs, self.partition.outputs
        results = checked_results(self.function(*map(_argument, inputs)), outputs)
        for tensor, result in zip(outputs, results, strict=True):
            tensor.assign(np.asarray(result))


def _argument(tensor: Tensor) -> Array:
    view = tensor.data.view()
    view.flags.writeable = tensor.is_variable  # other nodes may read an input after this one
    return view


def checked_results(returned: Any, outputs: Sequence[Tensor]) -> Sequence[Any]:
    """What an author's function returned, as one array of the right type and shape for each output."""
    results = returned if isinstance(returned, tuple | list) else (returned,)
    if len(results) != len(outputs):
        raise DelegateError(
            f"it returned {len(results)} arrays for {len(outputs)} outputs",
            remedy="Return one for each output, in their order.",
        )
    for result, tensor in zip(results, outputs, strict=True):
        is_array = isinstance(result, np.ndarray | np.generic)
        if not is_array or (result.shape, result.dtype) != (tensor.shape, tensor.dtype):
            found = f"{result.dtype}{list(result.shape)}" if is_array else quoted(type(result).__name__)
            raise DelegateError(
                f"it returned {found} for {tensor}", remedy="Return an array of that type and shape."
            )
    return results


def asked_reason(why_not: Callable[..., Any], *given: Any, about: object = None) -> str | None:
    """What an author's support check says, checked: True could as well mean "supported"."""
    try:
        reason = why_not(*given)
    except Exception as error:
        raise DelegateError(
            f"its check of {about or given[0]} raised {type(error).__name__}: {error}"
        ) from error
    if not isinstance(reason, str | None):
        raise DelegateError(
            f"its check of {about or given[0]} returned {reason!r:.60}",
            remedy="Return None to take it, or a sentence that says why not.",
        )
    return reason or None
