"""The instruction sets that kernels are generated for, and the choice among them."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import os
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from lite.errors import ArgumentError, quoted
from lite.registry import suggestion


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    """``"x86_64"``, ``"aarch64"``, or empty for whatever the host is."""
    features: tuple[str, ...]
    lanes: int
    """32-bit elements in a vector."""
    registers: int
    byte_dot: str = ""
    """The type of the activations in a four-way 8-bit dot product, if the target has one."""
    is_emulated: bool = False

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def has_masks(self) -> bool:
        return self.lanes == 16

    @property
    def byte_source(self) -> str:
        """The kind in which its best instruction multiplies a source with 8-bit weights."""
        return self.byte_dot or "i16"

    @property
    def has_bfloat_kernels(self) -> bool:
        """They need one more feature than the target's others."""
        return self.lanes == 16

    @property
    def multiplies_bfloats(self) -> bool:
        """Whether those run here."""
        return self.has_bfloat_kernels and (self.is_emulated or BFLOAT_FEATURE in _host_features())

    @property
    def has_amx(self) -> bool:
        return "amx-tile" in self.features

    @property
    def sparse_tile_panels(self) -> range:
        """The widths of a tile that skips the zeros of a float source. There are none where that cannot pay.

        Each multiply-add loads its weights from the nearest cache, and enough sums must be under way. The
        Xeons from before VBMI have too small a cache for that many vectors of 512 bits.
        """
        if self.lanes == 8:
            return range(3, 6)
        return range(1, 3) if "avx512vbmi" in self.features else range(0)

    @property
    def sifts(self) -> bool:
        """Whether it multiplies bytes quickest into 16-bit sums, for which outliers must be set aside."""
        return self.architecture == "x86_64" and not self.byte_dot

    @property
    def shuffles_bytes(self) -> bool:
        """Whether it has an instruction that looks up 32 bytes in a table of 16."""
        return "avx2" in self.features and not self.is_emulated

    @property
    def panel_vectors(self) -> int:
        """The width of the usual register tile of a matrix product."""
        return self.registers // 8

    def widest_panel(self, source_kind: str) -> int:
        """AVX2 has just the registers for a lower tile of three float vectors, which leaves none alone."""
        return 3 if source_kind == "f32" and self.lanes == 8 else self.panel_vectors

    def tile_rows(self, vectors: int) -> int:
        """The height of a tile. Each row's address takes a register too, which caps it."""
        return 8 if vectors < self.panel_vectors else 6 if vectors == self.panel_vectors else 4

    def steps_at_once(self, source_kind: str) -> int:
        """In one turn of a product's loop. With 256 bits, counting the steps one by one is a fifth of its
        instructions, which tells when the core has a second thread to feed."""
        return 1 if self.lanes != 8 else 4 if source_kind == "f32" else 2

    def emulated(self) -> Target:
        """The same tiles and packing in portable vector code, to test a target that is not at hand."""
        return dataclasses.replace(self, name=f"{self.name}-emulated", is_emulated=True)


BFLOAT_FEATURE = "avx512bf16"
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18
_AVX2 = ("avx2", "fma", "bmi", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_VBMI = (*_AVX512, "avx512vnni", "avx512vbmi")

TARGETS = {
    target.name: target
    for target in (  # best first
        Target("amx", "x86_64", (*_VBMI, "amx-tile", "amx-int8", "amx-bf16"), 16, 32, "u8"),
        Target("avx512-vbmi", "x86_64", _VBMI, 16, 32, "u8"),
        Target("avx512-vnni", "x86_64", (*_AVX512, "avx512vnni"), 16, 32, "u8"),
        Target("avx512", "x86_64", _AVX512, 16, 32),
        Target("avx2-vnni", "x86_64", (*_AVX2, "avxvnni"), 8, 16, "u8"),
        Target("avx2", "x86_64", _AVX2, 8, 16),
        Target("neon-dot", "aarch64", ("neon", "dotprod"), 4, 32, "i8"),
        Target("neon", "aarch64", ("neon",), 4, 32),
        Target("portable", "", (), 4, 16),
    )
}


def runnable_targets() -> tuple[Target, ...]:
    """Those that this CPU can execute, best first."""
    return tuple(filter(_is_runnable, TARGETS.values()))


@functools.cache
def _is_runnable(target: Target) -> bool:
    import llvmlite.binding as llvm

    architecture = llvm.get_process_triple().split("-")[0].replace("arm64", "aarch64")
    present = set(_host_features())
    if architecture == "aarch64":
        present |= {"neon", "dotprod"} if _has_arm_dot_product() else {"neon"}
    has_features = target.architecture in ("", architecture) and present.issuperset(target.features)
    return has_features and (not target.has_amx or _may_use_amx())


@functools.cache
def _host_features() -> frozenset[str]:
    import llvmlite.binding as llvm

    try:
        return frozenset(feature for feature, is_on in llvm.get_host_cpu_features().items() if is_on)
    except RuntimeError:
        return frozenset()


def _has_arm_dot_product() -> bool:
    """LLVM does not say: on macOS, whose every Arm CPU has it, or on Linux."""
    if sys.platform == "linux":
        return bool(ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP)
    return sys.platform == "darwin"


def _may_use_amx() -> bool:
    """Linux kills a process that has not asked, since the registers make each signal's frame larger."""
    if sys.platform != "linux":
        return False
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return bool(ctypes.CDLL(None).syscall(*request) == 0)


def find_target(name: str | None = None) -> Target:
    """The target of that name, or of ``LITE_CPU_TARGET``, or else the best that runs here."""
    name = name or os.environ.get("LITE_CPU_TARGET")
    if not name:
        return next(filter(_is_runnable, TARGETS.values()))
    target = TARGETS.get(name.removesuffix("-emulated"))
    if target is None:
        raise ArgumentError(f"there is no CPU target {quoted(name)}", remedy=suggestion(name, TARGETS))
    if name.endswith("-emulated"):
        return target.emulated()
    if not _is_runnable(target):
        runnable = ", ".join(target.name for target in runnable_targets())
        raise ArgumentError(f"this CPU cannot run the target {name}", remedy=f"It runs: {runnable}.")
    return target


def _cache_bytes(index: int, guess: int) -> int:
    try:
        size = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text().strip()
        return int(size.removesuffix("K")) << 10
    except (OSError, ValueError):
        return guess


@functools.cache
def nearest_cache_bytes() -> int:
    """The size of a core's first-level cache of data, or a cautious guess."""
    return max(_cache_bytes(0, 0), 32 << 10)


@functools.cache
def core_cache_bytes() -> int:
    """The size of a core's second-level cache, or a cautious guess."""
    return min(max(_cache_bytes(2, 512 << 10), 256 << 10), 2 << 20)


@functools.cache
def has_unequal_cores() -> bool:
    """Whether the CPU mixes fast and efficient cores, as far as Linux or Apple's hardware tells."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        capacities = {path.read_text() for path in Path("/sys/devices/system/cpu").glob("cpu*/cpu_capacity")}
        return len(capacities) > 1 or Path("/sys/devices/cpu_atom").exists()
    except OSError:
        return False
