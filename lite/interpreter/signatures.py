"""Running a model by the names of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lite.core import Tensor
from lite.errors import ArgumentError, ArgumentTypeError, known_as, quoted
from lite.interpreter.details import Details, tensor_details
from lite.interpreter.engine import EngineOwner, engine_of
from lite.interpreter.tensor_io import as_values, scalar_or_array
from lite.registry import suggestion
from lite.schema import Model, SignatureDef


class SignatureRunner:
    """One named entry point of a model. Get it from `Interpreter.get_signature_runner`."""

    def __init__(self, interpreter: EngineOwner | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise ArgumentError("no interpreter was given", remedy="Use Interpreter.get_signature_runner.")
        self._interpreter = interpreter
        self._engine = engine = engine_of(interpreter)
        signature = signature_of(engine.model, signature_key)
        self._subgraph = subgraph = engine.subgraphs[signature.subgraph]
        self._subgraph_index = signature.subgraph  # private in LiteRT too, but its users' tools read it
        self._inputs = {name: subgraph.tensors[i] for name, i in sorted(signature.inputs.items())}
        self._outputs = {name: subgraph.tensors[i] for name, i in sorted(signature.outputs.items())}
        self._where = f"{engine.model.name}, signature {quoted(signature.key)}"

    def __call__(self, /, **kwargs: Any) -> dict[str, Any]:
        """Resize and allocate as needed, run, and return copies of the outputs by name."""
        given = bind(list(self._inputs.values()), self._inputs, (), kwargs, self._where)
        results = self._engine.run(self._subgraph, as_values(self._subgraph, given), self._outputs.values())
        return dict(zip(self._outputs, map(scalar_or_array, results), strict=True))

    def get_input_details(self) -> dict[str, Details]:
        """Like the interpreter's, by the signature's names."""
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        """Like the interpreter's, by the signature's names."""
        return self._details(self._outputs)

    def _details(self, tensors: Mapping[str, Tensor]) -> dict[str, Details]:
        compress = self._interpreter.experimental_compress_quantization_zero_points
        return {name: tensor_details(tensor, compress) for name, tensor in tensors.items()}


def bind(
    inputs: Sequence[Tensor],
    names: Mapping[str, Tensor],
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    where: str,
) -> dict[Tensor, Any]:
    """One value for each of `inputs`, from the arguments of a call."""
    if len(positional) > len(inputs):
        raise ArgumentTypeError(
            f"{len(positional)} inputs were given, but there are {len(inputs)}", where=where
        )
    values = dict(zip(inputs, positional, strict=False))
    for name, value in keywords.items():
        if name not in names:
            remedy = suggestion(name, names)
            raise known_as(
                "Invalid Input name",
                ArgumentTypeError(f"there is no input named {quoted(name)}", remedy=remedy, where=where),
            )
        if names[name] in values:
            raise ArgumentTypeError(f"input {quoted(name)} was given twice", where=where)
        values[names[name]] = value
    if missing := [tensor for tensor in inputs if tensor not in values]:
        called = {tensor: f"{quoted(name)} " for name, tensor in names.items() if name != tensor.name}
        listed = ", ".join(f"{called[t]}({t})" if t in called else str(t) for t in missing)
        raise known_as(
            "Invalid number of inputs",
            ArgumentTypeError(f"no value was given for {listed}", remedy="Pass every input.", where=where),
        )
    return values


def signature_of(model: Model, key: str | None) -> SignatureDef:
    """The key may be None if the model has exactly one signature."""
    signatures = {signature.key: signature for signature in model.signatures}
    if key is None and len(signatures) == 1:
        return model.signatures[0]
    if isinstance(key, str) and key in signatures:
        return signatures[key]
    raise known_as(
        "SignatureDef signature_key is None" if key is None else "Invalid signature_key provided",
        ArgumentError(
            f"the model has {len(signatures)} signatures, and no key was given"
            if key is None
            else f"there is no signature {quoted(str(key))}",
            remedy=suggestion(str(key or ""), signatures)
            if signatures
            else "It has none: run the model without one.",
            where=model.name,
        ),
    )
