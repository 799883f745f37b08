"""From a kernel's Python source to an object file.

Numba types and lowers the kernel; its own code generator is left out. That way a process can hold
code for several targets, LLVM runs once, and loading the result needs no Numba.
"""

from __future__ import annotations

import functools
import importlib
import typing
from collections.abc import Callable, Hashable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import Context

from lite.collector import collector_paused
from lite.delegates.numba.calls.declaration import Kernel
from lite.delegates.numba.native.tile import I64, Site
from lite.delegates.numba.target import BFLOAT_FEATURE, Target


class _Modules:
    """Stands in for Numba's code library, and only collects the LLVM modules."""

    recorded_timings = None

    def __init__(self, machine: Any) -> None:
        self._machine = machine
        self._reload_init: set[Any] = set()
        self.texts: list[str] = []

    def create_ir_module(self, name: str) -> Any:
        module = ir.Module(name)
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        return module

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        # Numba always offers its allocator, which kernels do not use.
        assert library.name == "nrt", f"kernels may call only macros, not {library.name}"


class _Typing(Context):  # type: ignore[misc]
    """Numba types each call again on every pass over a kernel, by trying all of a function's templates."""

    def __init__(self) -> None:
        self._signatures: dict[Hashable, Any] = {}
        super().__init__()

    def resolve_function_type(self, func: Any, args: Any, kws: Any) -> Any:
        key = (Site.target, func, tuple(args), tuple(dict(kws).items()))
        if self._signatures.get(key) is None:
            self._signatures[key] = super().resolve_function_type(func, args, kws)
        return self._signatures[key]


_typing_context = functools.cache(_Typing)


def _target_machine(kernel: Kernel, target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple = llvm.get_process_triple()
    is_specific = bool(target.architecture) and not target.is_emulated
    if is_specific and not triple.replace("arm64", "aarch64").startswith(target.architecture):
        triple = f"{target.architecture}-unknown-linux-gnu"
    features = ",".join(f"+{feature}" for feature in target.features) if is_specific else ""
    if "vnni" in features:  # or LLVM cuts a 16-bit dot product in two, to shorten the chain of sums
        features += ",+fast-dpwssd"
    if is_specific and "bf16" in kernel.variant:
        features += f",+{BFLOAT_FEATURE}"
    cpu = "x86-64-v3" if is_specific and target.architecture == "x86_64" else ""
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=2, reloc="static", codemodel="jitdefault", jit=True
    )


def object_code(kernel: Kernel, target: Target, symbol: str) -> bytes:
    """An object file that defines ``void symbol(arguments *)``."""
    with global_compiler_lock, collector_paused():
        machine = _target_machine(kernel, target)
        return bytes(machine.emit_object(_optimised(kernel, target, symbol, machine)))


def assembly(kernel: Kernel, target: Target) -> str:
    with global_compiler_lock:
        machine = _target_machine(kernel, target)
        return str(machine.emit_assembly(_optimised(kernel, target, "kernel", machine)))


def _optimised(kernel: Kernel, target: Target, symbol: str, machine: Any) -> Any:
    Site.target = target
    module_name, factory = kernel.source.split(".")
    function = getattr(importlib.import_module(f"{__package__}.{module_name}"), factory)(*kernel.variant)
    modules = _Modules(machine)
    _lower(function, symbol, modules)
    module = llvm.parse_assembly(modules.texts[0])
    for text in modules.texts[1:]:
        module.link_in(llvm.parse_assembly(text))
    for value in (*module.functions, *module.global_variables):
        if value.name != symbol and not value.is_declaration:
            value.linkage = "internal"
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def _lower(function: Callable[[Any], None], symbol: str, modules: _Modules) -> None:
    """Add the kernel, and an entry point that reads its arguments from one 8-byte word each."""
    (record,) = (hint for name, hint in typing.get_type_hints(function).items() if name != "return")
    fields = [
        types.float32 if hint is float else types.int64 for hint in typing.get_type_hints(record).values()
    ]
    record_type = types.NamedTuple(fields, record)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model, flags.nrt, flags.no_rewrites = "numpy", False, True
    context = cpu_target.target_context
    result = compiler.compile_extra(
        _typing_context(), context, function, (record_type,), types.none, flags, {}, library=modules
    )

    module = modules.create_ir_module("entry")
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    values = []
    for index, field in enumerate(map(context.get_value_type, fields)):
        word = builder.gep(entry.args[0], [I64(index)])
        values.append(builder.load(builder.bitcast(word, field.as_pointer())))
    callee = context.declare_function(module, result.fndesc)
    arguments = [context.make_tuple(builder, record_type, values)]
    context.call_conv.call_function(builder, callee, types.none, [record_type], arguments)
    builder.ret_void()
    modules.add_ir_module(module)
