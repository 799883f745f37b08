"""Making the CPU seem a Sapphire Rapids, whose instructions Bochs executes. See `scripts/bochs`."""

import ctypes
import functools
import mmap
import struct

from lite.delegates.numba import code_cache, target

_FEATURES = {target.BFLOAT_FEATURE}.union(
    *(each.features for each in target.TARGETS.values() if each.architecture == "x86_64")
)
_STUB = struct.Struct("<2sQ2sQ2s")


def install(library):
    native, load, stubs = (
        target.runnable_targets(),
        code_cache._load,
        mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE, 7),
    )

    @functools.cache
    def entry():
        (bochs := ctypes.CDLL(library)).start()
        return ctypes.cast(bochs.emulate, ctypes.c_void_p).value

    def load_into_bochs(kernel, wanted):
        if wanted in native or wanted.is_emulated:
            return load(kernel, wanted)
        if kernel.source.startswith("threads."):  # they wait for each other, and there is one emulated CPU
            return code_cache.address_of(kernel, native[0])
        address = ctypes.addressof(ctypes.c_char.from_buffer(stubs, stubs.tell()))
        # mov rsi, kernel; mov rax, emulate; jmp rax
        stubs.write(_STUB.pack(b"\x48\xbe", load(kernel, wanted), b"\x48\xb8", entry(), b"\xff\xe0"))
        return address

    code_cache._load = load_into_bochs
    target._host_features, target._may_use_amx = lambda: _FEATURES, lambda: True
    target._is_runnable.cache_clear()
