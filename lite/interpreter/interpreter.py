"""The interpreter that applications use: TFLite's entry points, LiteRT's Python API, and one-call runs."""

from __future__ import annotations

import enum
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Self

from lite.affinity import checked_affinity
from lite.core import (
    Delegate,
    Grouping,
    MemoryStats,
    Node,
    OpResolver,
    Profiler,
    Selection,
    State,
    Subgraph,
    Tensor,
)
from lite.core.delegation import Offer
from lite.core.shared_state import SharedState
from lite.delegates import NumbaDelegate
from lite.delegates.selections import as_selection
from lite.errors import ArgumentError, ArgumentTypeError, ModelError, ShapeError, known_as, quoted
from lite.interpreter import delegating, tensor_io
from lite.interpreter.arguments import node_priorities, require_delegate, thread_count
from lite.interpreter.details import Details, node_details, tensor_details
from lite.interpreter.engine import Engine
from lite.interpreter.invocation import Invocation
from lite.interpreter.signatures import SignatureRunner, bind
from lite.kernels import BuiltinOpResolver
from lite.schema import Array, Model, ModelSource, load_model
from lite.schema.input_shapes import InputShapes


class OpResolverType(enum.Enum):
    """The first two apply the Numba delegate by default; the others give the NumPy kernels alone."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


_SHORT_BYTES = 16 << 10


class Interpreter:
    """Runs one model, for one thread at a time.

    The model is a path, bytes or another buffer, or a `Model`. A file is memory-mapped, and a buffer
    is used in place, unless `copy_model` is true. `num_threads` defaults to the cores that the process
    may use. `poison_released_memory` overwrites each tensor after its last reader, to expose a kernel
    that reads it later. The `experimental_` arguments are LiteRT's; those for the default delegate's
    latest features and for profiling delegate nodes change nothing, since both are always on.

    `format` and `input_shapes` are those of `load_model`. Runs keep to the cores in `cpu_affinity`,
    which then also sets the default number of threads. For `concurrent`, see `SetConcurrent`.
    """

    experimental_compress_quantization_zero_points = False

    def __init__(
        self,
        model_path: ModelSource | None = None,
        model_content: ModelSource | None = None,
        experimental_delegates: Iterable[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        op_resolver: OpResolver | None = None,
        format: str | None = None,
        input_shapes: InputShapes = None,
        cpu_affinity: Iterable[int] | None = None,
        copy_model: bool = False,
        poison_released_memory: bool = False,
        concurrent: bool = False,
    ) -> None:
        if not isinstance(op_resolver, OpResolver | None):
            raise ArgumentTypeError(f"{op_resolver!r:.60} is not an OpResolver", remedy="Pass one, or None.")
        if isinstance(experimental_delegates, str) or not isinstance(experimental_delegates, Iterable | None):
            raise ArgumentTypeError("experimental_delegates is not a list", remedy="Pass [delegate].")
        default = _default_delegate(experimental_op_resolver_type)
        cores = checked_affinity(cpu_affinity)
        threads = thread_count(num_threads, cores)
        source = _one_source(model_path, model_content)
        model = _loaded(source, copy=copy_model, format=format, input_shapes=input_shapes)
        shared = SharedState(
            model.name, threads, cpu_affinity=cores, poison_released_memory=poison_released_memory
        )
        shared.preserve_all_tensors = experimental_preserve_all_tensors
        if experimental_preserve_all_tensors or experimental_disable_delegate_node_fusion:
            shared.grouping = Grouping.SINGLE
        elif experimental_disable_delegate_clustering:
            shared.grouping = Grouping.IN_ORDER
        delegates = [require_delegate(delegate) for delegate in experimental_delegates or ()]
        path = source if isinstance(source, str | os.PathLike) and not copy_model else None
        self._mapped_file = None if path is None else os.path.abspath(path)
        self._load_again = functools.partial(load_model, format=format, input_shapes=input_shapes)
        self._engine = Engine(model, op_resolver or BuiltinOpResolver(), shared)
        if concurrent:
            self.SetConcurrent(True)
        delegating.begin(self._engine, delegates, default)
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points

        self._primary = primary = self._engine.subgraphs[0]
        self._numeric_interface = {t.index: t for t in primary.interface if not t.dtype.hasobject}
        self._input_names = {tensor.name: tensor for tensor in primary.inputs} | {
            name: primary.tensors[index]
            for signature in model.signatures
            if signature.subgraph == 0
            for name, index in signature.inputs.items()
        }

    def __call__(self, /, *inputs: Any, **named_inputs: Any) -> Any:
        """Resize and allocate as needed, run, and return a copy of the output, or a list of several.

        Inputs go by position, by their names in the signature, or by their tensors' names. Arrays must
        have the input's type; Python's numbers and lists of them take it.
        """
        primary = self._primary
        given = bind(primary.inputs, self._input_names, inputs, named_inputs, self._engine.model.name)
        outputs = self._engine.run(primary, tensor_io.as_values(primary, given), primary.outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def invoke_async(self, *, timeout: float | None = None) -> Invocation:
        """Start `invoke` on another thread. The interpreter is busy until the result is done."""
        return Invocation(self._engine, timeout)

    @property
    def model(self) -> Model:
        """The model that it runs. After `close`, one that it had mapped is read from its file again."""
        if self._mapped_file is not None and self._engine.is_closed:
            return self._load_again(self._mapped_file)
        return self._engine.model

    @property
    def subgraphs(self) -> Sequence[Subgraph]:
        """The primary subgraph, then those that signatures and operators call."""
        return self._engine.subgraphs

    @property
    def state(self) -> State:
        """Whether the primary subgraph can be invoked."""
        return self._primary.state

    @property
    def execution_plan(self) -> list[int]:
        """The indices of the primary subgraph's nodes that run, in order."""
        return list(self._primary.execution_plan)

    @property
    def profiler(self) -> Profiler | None:
        """Assign a `Profiler`, and each run appends its events."""
        return self._engine.shared.profiler

    @profiler.setter
    def profiler(self, profiler: Profiler | None) -> None:
        self._engine.shared.profiler, self._engine.shared.shortcut = profiler, None

    def memory_stats(self) -> MemoryStats:
        """The bytes held now, and the most that were ever held, by purpose."""
        buffers = (tensor.buffer for graph in self._engine.model.subgraphs for tensor in graph.tensors)
        sizes = {id(buffer): buffer.nbytes for buffer in buffers if buffer is not None}
        with self._engine.exclusive():
            return self._engine.shared.ledger.stats(sum(sizes.values()))

    # TFLite's C++ accessors

    def inputs(self) -> list[int]:
        """The indices of the primary subgraph's input tensors."""
        return [tensor.index for tensor in self._primary.inputs]

    def outputs(self) -> list[int]:
        """The indices of its output tensors."""
        return [tensor.index for tensor in self._primary.outputs]

    def typed_input_tensor(self, position: int) -> Array:
        """A view of an input's present storage, by its place among the inputs."""
        return self.tensor(tensor_io.item_at(self.inputs(), position, "input", self._engine.model.name))()

    def typed_output_tensor(self, position: int) -> Array:
        """The same for an output."""
        return self.tensor(tensor_io.item_at(self.outputs(), position, "output", self._engine.model.name))()

    # Delegates

    def ModifyGraphWithDelegate(
        self, delegate: Delegate, *, select: Selection | Callable[[Node], bool] | None = None
    ) -> None:
        """Offer every subgraph to `delegate`. If it fails, the interpreter is as it was before.

        It chooses before the default delegate. It replaces that, or Flex, if it is of the same class.
        `select` narrows its claims: a function says which nodes it may have, and a `Selection` can also
        regroup them. Under a selection, a Flex delegate comes after the model's own.
        """
        offer = Offer(require_delegate(delegate), as_selection(select))
        with self._engine.exclusive():
            delegating.add(self._engine, [offer])

    def RemoveAllDelegates(self) -> None:
        """Go back to the NumPy kernels, and allocate. The default delegate goes too; Flex stays."""
        with self._engine.exclusive():
            delegating.remove_all(self._engine)

    def SetNumThreads(self, num_threads: int | None) -> None:
        """None or -1 means every core that the process may use, within `cpu_affinity`."""
        count = thread_count(None if num_threads == -1 else num_threads, self._engine.shared.cpu_affinity)
        self._configure("num_threads", count)

    def SetConcurrent(
        self, concurrent: bool, *, order: Iterable[int] = (), subgraph: int | None = None
    ) -> None:
        """Let different delegates, and the NumPy kernels, run at once whatever does not depend on each other.

        Each takes its own partitions one at a time: in the execution plan's order, or as their nodes come in
        `order`. This is for one `subgraph`, or else for the primary one and those of the signatures.
        """
        entries = {0, *(signature.subgraph for signature in self.model.signatures)}
        chosen = [self._subgraph_at(index) for index in (entries if subgraph is None else [subgraph])]
        priorities = node_priorities(order, max(len(each.definition.operators) for each in chosen))
        with self._engine.exclusive():
            allocated = self._engine.allocated()
            for each in chosen:
                each.priorities = priorities if concurrent else None
                each.invalidate()
            self._engine.allocate(allocated)

    def SetAllowFp16PrecisionForFp32(self, allow: bool) -> None:
        """Tell delegates whether they may compute float32 operators in half precision."""
        self._configure("allow_fp32_relax_to_fp16", bool(allow))

    def SetBufferHandle(
        self, tensor_index: int, handle: Any, delegate: Delegate, stale: bool = False
    ) -> None:
        """Tie a tensor to a buffer of `delegate`; None unties it. `stale` says that the value is there."""
        with self._engine.exclusive():
            tensor = tensor_io.tensor_at(self._primary, tensor_index)
            if tensor.is_known:
                raise ArgumentError(f"{tensor} is a constant", remedy="Give handles to inputs and outputs.")
            self._primary.context.SetBufferHandle(tensor, handle, require_delegate(delegate))
            tensor.data_is_stale = stale and handle is not None

    def GetBufferHandle(self, tensor_index: int) -> tuple[Any, Delegate | None]:
        """The tensor's handle and the delegate that owns it, or two Nones."""
        tensor = tensor_io.tensor_at(self._primary, tensor_index)
        return tensor.buffer_handle, tensor.delegate

    def EnsureTensorDataIsReadable(self, tensor_index: int) -> None:
        """Fetch a value that is behind a buffer handle now. Reading the tensor does so too."""
        with self._engine.exclusive():
            tensor = tensor_io.tensor_at(self._primary, tensor_index)
            tensor_io.require_storage(self._primary, tensor)
            tensor.fetch()

    # Allocating and running

    def ResizeInputTensor(self, input_index: int, tensor_size: Iterable[int], strict: bool = False) -> None:
        """Give a tensor, by its index, a new shape. `strict` allows changes to free dimensions only."""
        shape = tensor_io.as_shape(tensor_size)
        with self._engine.exclusive():
            try:
                tensor = tensor_io.tensor_at(self._primary, input_index)
            except ArgumentTypeError:
                raise
            except ArgumentError as error:  # LiteRT raises RuntimeError for every refused resize
                raise ShapeError(error.cause, remedy=error.remedy, where=error.where) from None
            if strict:
                tensor_io.require_free_dimensions(self._primary, tensor, shape)
            self._primary.ResizeInputTensor(tensor, shape)

    def AllocateTensors(self) -> None:
        """Prepare the nodes and give the tensors storage. Needed first, and after each resize."""
        with self._engine.exclusive():
            self._engine.allocate([self._primary])

    def Invoke(self, *, timeout: float | None = None) -> None:
        """Run the model. After `timeout` seconds, it ends with `CancelledError` at its next node or step."""
        engine = self._engine
        with engine.exclusive() if engine.lock.locked() else engine.lock:
            if timeout is None and (shortcut := engine.shared.shortcut):  # saves the smallest models a call
                engine.shared.deadline = None
                shortcut()
            else:
                engine.invoke_within(self._primary, timeout)

    def Cancel(self) -> None:
        """From any thread: end the present run, if any, with `CancelledError` at its next node or step."""
        self._engine.shared.cancel()

    def ResetVariableTensors(self) -> None:
        """Clear the state that operators such as LSTM keep between runs. Resource variables stay."""
        with self._engine.exclusive():
            for subgraph in self.subgraphs:
                subgraph.reset_variables()

    def close(self) -> None:
        """Free kernels, buffer handles and storage now, as dropping the interpreter does later.

        A file that the interpreter has mapped is let go too, once no view of a constant is left.
        """
        self._engine.close()
        if self._mapped_file is not None:
            self._engine.forget_weights()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(
            "an interpreter cannot be pickled or copied",
            remedy="Pass the model's path or bytes, and make an interpreter where it is needed.",
        )

    # LiteRT's Python API

    allocate_tensors = AllocateTensors
    resize_tensor_input = ResizeInputTensor
    invoke = Invoke
    reset_all_variables = ResetVariableTensors

    # Small models spend as long in the next two as in running, so the usual case comes first.

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copy `value` into a tensor. It must have the tensor's type and shape."""
        tensor = self._numeric_interface.get(tensor_index) if type(tensor_index) is int else None
        # Taking the lock costs more than a short copy, which need only see that no call is under way.
        if tensor is None or self._engine.lock.locked() or not tensor.overwrite(value, _SHORT_BYTES):
            with self._engine.exclusive():
                if tensor is None or not tensor.overwrite(value):
                    tensor = tensor_io.tensor_at(self._primary, tensor_index)
                    tensor_io.write(self._primary, tensor, tensor_io.as_value(self._primary, tensor, value))

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of a tensor's value; a NumPy scalar if it is a number of rank 0."""
        is_usual = type(tensor_index) is int and subgraph_index == 0
        tensor = self._numeric_interface.get(tensor_index) if is_usual else None
        if tensor and not self._engine.lock.locked() and (value := tensor.snapshot(_SHORT_BYTES)) is not None:
            return value
        with self._engine.exclusive():
            if tensor and (value := tensor.snapshot()) is not None:
                return value
            return tensor_io.scalar_or_array(self._readable(tensor_index, subgraph_index).data.copy())

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor's present storage, to read or write without a copy.

        A view that is kept may be out of date after a resize or a new delegate, but is always safe.
        """

        def view() -> Array:
            with self._engine.exclusive():
                return self._readable(tensor_index, 0).data.view()

        return view

    def get_input_details(self) -> list[Details]:
        """For each input, LiteRT's dictionary: name, index, shape, dtype, quantization and so on."""
        return [self._details(tensor) for tensor in self._primary.inputs]

    def get_output_details(self) -> list[Details]:
        """The same for each output."""
        return [self._details(tensor) for tensor in self._primary.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """The same for every tensor of a subgraph."""
        return [self._details(tensor) for tensor in self._subgraph_at(subgraph_index).tensors]

    def num_subgraphs(self) -> int:
        """How many subgraphs the model has."""
        return len(self.subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """For each signature's key, the names of its ``inputs`` and ``outputs``."""
        return {
            key: {role: list(tensors) for role, tensors in signature.items()}
            for key, signature in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has exactly one signature."""
        return SignatureRunner(self, signature_key)

    # Private in LiteRT too, but its users' tools call them.

    @property
    def _delegates(self) -> list[Delegate]:
        return [offer.delegate for offer in self._primary.delegation.order.added]

    def _safe_to_run(self) -> bool:
        return True  # a view of a tensor never dangles here

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            s.key: {"inputs": dict(sorted(s.inputs.items())), "outputs": dict(sorted(s.outputs.items()))}
            for s in self._engine.model.signatures
        }

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._details(tensor_io.tensor_at(self._subgraph_at(subgraph_index), tensor_index))

    def _get_op_details(self, op_index: int) -> Details:
        return node_details(tensor_io.item_at(self._primary.nodes, op_index, "node", self._engine.model.name))

    def _get_ops_details(self) -> list[Details]:
        return [node_details(node) for node in self._primary.nodes]

    def _configure(self, setting: str, value: object) -> None:
        """Kernels and delegates read the settings while preparing, so they all prepare again."""
        with self._engine.exclusive():
            if getattr(self._engine.shared, setting) != value:
                setattr(self._engine.shared, setting, value)
                self._engine.start_over()

    def _details(self, tensor: Tensor) -> Details:
        return tensor_details(tensor, self.experimental_compress_quantization_zero_points)

    def _subgraph_at(self, index: int) -> Subgraph:
        return tensor_io.item_at(self.subgraphs, index, "subgraph", self._engine.model.name)

    def _readable(self, tensor_index: int, subgraph_index: int) -> Tensor:
        subgraph = self._subgraph_at(subgraph_index)
        tensor = tensor_io.tensor_at(subgraph, tensor_index)
        tensor_io.require_storage(subgraph, tensor)
        return tensor


def _one_source(*sources: ModelSource | None) -> ModelSource:
    given = [source for source in sources if source is not None]
    if len(given) != 1:
        both = "Can't both provide `model_path` and `model_content`"
        raise known_as(
            both if given else "`model_path` or `model_content` must be specified.",
            ArgumentError(
                f"{len(given)} models were given", remedy="Pass either model_path or model_content."
            ),
        )
    return given[0]


def _loaded(source: ModelSource, **options: Any) -> Model:
    try:
        return load_model(source, **options)
    except ModelError as error:
        if isinstance(source, str | os.PathLike) and not os.path.isfile(source):
            known_as(f"Could not open {quoted(os.fsdecode(source), 1000)}", error)
        elif type(error) is ModelError and not isinstance(source, Model):
            known_as("The model is not a valid Flatbuffer buffer", error)
        raise


def _default_delegate(resolver_type: OpResolverType) -> Delegate | None:
    # By name, so that LiteRT's own enumeration serves too.
    name = resolver_type.name if isinstance(resolver_type, enum.Enum) else ""
    if name not in OpResolverType.__members__:
        raise known_as(
            f"Unrecognized passed in op resolver type: {resolver_type!s:.60}",
            ArgumentError(f"{resolver_type!r:.60} is not a resolver type", remedy="Use lite.OpResolverType."),
        )
    if OpResolverType[name] not in (OpResolverType.AUTO, OpResolverType.BUILTIN):
        return None
    delegate = NumbaDelegate()
    delegate.fallback = True
    return delegate
