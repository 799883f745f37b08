"""One way into a model, whether it is the primary subgraph or a signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lite.core import Tensor
from lite.errors import ArgumentError, quoted
from lite.interpreter.engine import engine_of
from lite.interpreter.interpreter import Interpreter
from lite.interpreter.signatures import signature_of
from lite.registry import suggestion
from lite.schema import Array, Model, Shape, SignatureDef


@dataclass(frozen=True, eq=False)
class Port:
    """An input or an output."""

    position: int
    tensor: Tensor
    signature_name: str | None

    @property
    def name(self) -> str:
        """What the model's author called it: the converter keeps that name only in the signature."""
        return self.signature_name or self.tensor.name or str(self.position)

    def is_free(self, axis: int) -> bool:
        """Whether the model leaves this dimension open, and no resize has settled the shape."""
        definition = self.tensor.definition
        return self.tensor.shape == definition.shape and definition.shape_signature[axis : axis + 1] == (-1,)

    def __str__(self) -> str:
        return f"{quoted(self.name)} {self.tensor.type}[{','.join(map(str, self.tensor.shape))}]"


def find_signature(model: Model, key: str | None) -> SignatureDef | None:
    """The signature of that key, or without a key the first one of the primary subgraph."""
    if key is None:
        return next((signature for signature in model.signatures if signature.subgraph == 0), None)
    return signature_of(model, key)


class EntryPoint:
    """The inputs and outputs of the signature `key`, or of the primary subgraph, and a way to run it."""

    def __init__(self, interpreter: Interpreter, key: str | None = None) -> None:
        self.interpreter = interpreter
        self._engine = engine_of(interpreter)
        self.signature = signature = find_signature(interpreter.model, key)
        self.subgraph = interpreter.subgraphs[signature.subgraph if signature else 0]
        self.inputs = _ports(self.subgraph.inputs, signature.inputs if signature else {})
        self.outputs = _ports(self.subgraph.outputs, signature.outputs if signature else {})

    def find_input(self, name: str) -> Port | None:
        """The input that has this name in the signature, or as a tensor, or else this position."""
        for names in (
            [port.signature_name for port in self.inputs],
            [port.tensor.name for port in self.inputs],
            [str(port.position) for port in self.inputs],
        ):
            if name in names:
                return self.inputs[names.index(name)]
        return None

    def require_input(self, name: str) -> Port:
        port = self.find_input(name)
        if port is None:
            raise ArgumentError(
                f"there is no input {quoted(name)}",
                remedy=suggestion(name, [each.name for each in self.inputs]),
                where=self.interpreter.model.name,
            )
        return port

    def resize(self, port: Port, shape: Shape) -> None:
        if shape != port.tensor.shape:
            with self._engine.exclusive():
                self.subgraph.ResizeInputTensor(port.tensor, shape)

    def allocate(self) -> None:
        with self._engine.exclusive():
            self._engine.allocate([self.subgraph])

    def run(self, values: Sequence[Array], timeout: float | None = None) -> list[Array]:
        """`feed`, `invoke` and `results` in one."""
        return self._engine.run(self.subgraph, self._by_tensor(values), self.subgraph.outputs, timeout)

    def feed(self, values: Sequence[Array]) -> None:
        """Resize the inputs to fit `values`, allocate, and copy the values in."""
        with self._engine.exclusive():
            self._engine.feed(self.subgraph, self._by_tensor(values))

    def invoke(self, timeout: float | None = None) -> None:
        with self._engine.exclusive():
            self._engine.invoke_within(self.subgraph, timeout)

    def results(self) -> list[Array]:
        return [port.tensor.data.copy() for port in self.outputs]

    def _by_tensor(self, values: Sequence[Array]) -> dict[Tensor, Array]:
        return dict(zip(self.subgraph.inputs, values, strict=True))


def _ports(tensors: Sequence[Tensor], names: Mapping[str, int]) -> list[Port]:
    by_index = {index: name for name, index in names.items()}
    return [Port(position, tensor, by_index.get(tensor.index)) for position, tensor in enumerate(tensors)]
