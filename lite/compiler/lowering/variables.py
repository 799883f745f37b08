"""Resource variables. A partition reads one in place, and writes it when all else is done."""

from __future__ import annotations

from dataclasses import dataclass

from lite.compiler.lowering.builder import Builder, Unsupported, as_stored, known, lowers
from lite.compiler.values import Buffer, HeldStorage
from lite.core import Node, Tensor, aligned_array
from lite.kernels.resources import Variable
from lite.schema import Array


@dataclass(eq=False)
class _Access(HeldStorage):
    """A variable as the storage of a tensor."""

    holder: Variable
    _tensor: Tensor

    @property
    def data(self) -> Array:
        return self.holder.read_as(self._tensor)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Access) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return id(self.holder), self._tensor.shape, self._tensor.type


class _Assignment(_Access):
    @property
    def data(self) -> Array:
        return self.holder.storage_for(self._tensor.shape, self._tensor.dtype)


def _variable(node: Node) -> Variable:
    held = known(node.inputs[0]).item()
    if not isinstance(held, Variable):
        raise Unsupported("its variable does not come from a VAR_HANDLE")
    return held


@lowers("READ_VARIABLE")
def read_variable(builder: Builder, node: Node) -> None:
    variable, output = _variable(node), node.outputs[0]
    if variable in builder.assignments:
        _, tensor, value, _ = builder.assignments[variable]
        if (tensor.shape, tensor.dtype) == (output.shape, output.dtype):
            builder.define(output, value)
            return
        # A stand-in, so that the run fails just as it does on the CPU kernels.
        variable = Variable(variable.name, aligned_array(tensor.shape, tensor.dtype))
    access = _Access(variable, output)
    # One buffer for all reads, so that an update in place can tell that it is the last of them.
    buffer = builder.states.setdefault(access, Buffer(output.nbytes, outside=access))
    builder.define(output, as_stored(output, buffer))


@lowers("ASSIGN_VARIABLE")
def assign_variable(builder: Builder, node: Node) -> None:
    variable, tensor = _variable(node), node.inputs[1]
    builder.assign(variable, tensor, _Assignment(variable, tensor))
