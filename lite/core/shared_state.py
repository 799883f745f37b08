"""What the subgraphs of one interpreter share."""

from __future__ import annotations

import contextlib
import ctypes
import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lite.core.memory import Ledger
from lite.core.partitioning import Grouping
from lite.core.profiler import Profiler
from lite.core.shape_cache import Budget
from lite.errors import CancelledError


@dataclass(eq=False)
class SharedState:
    model_name: str
    num_threads: int
    allow_fp32_relax_to_fp16: bool = False
    preserve_all_tensors: bool = False
    poison_released_memory: bool = False
    cpu_affinity: frozenset[int] | None = None
    grouping: Grouping | None = None
    """Overrides the grouping that delegates ask for."""
    profiler: Profiler | None = None
    resources: dict[Hashable, Any] = field(default_factory=dict)
    external_contexts: dict[Hashable, Any] = field(default_factory=dict)
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    budget: Budget = field(default_factory=Budget)
    wants_shapes_only: bool = False
    """Whether a subgraph that is called now may never run: its caller is on offer, or in a partition."""
    nesting: int = 0
    deadline: float | None = None
    """When the present run must end, on the monotonic clock. Cancelling moves it to the far past."""
    cancellations: ctypes.c_int64 = field(default_factory=ctypes.c_int64)
    shortcut: Callable[[], None] | None = None
    """Runs the primary subgraph just as it last ran, without the checks that passed then. Whatever could
    change their outcome clears it: an ordinary run of any subgraph, a new plan, a handle or a profiler."""

    @contextlib.contextmanager
    def shapes_only(self) -> Iterator[None]:
        before = self.wants_shapes_only
        try:
            self.wants_shapes_only = True
            yield
        finally:
            self.wants_shapes_only = before

    def cancel(self) -> None:
        self.deadline = -math.inf
        self.cancellations.value += 1

    def unwind(self) -> None:
        """Forget what an earlier call left: its deadline, and its depth if Ctrl-C or a fork cut it short."""
        self.deadline, self.nesting, self.wants_shapes_only = None, 0, False

    def close(self) -> None:
        self.resources.clear()
        self.external_contexts.clear()

    def check_deadline(self) -> None:
        if self.deadline == -math.inf:
            raise CancelledError("the run was cancelled", remedy="The interpreter can be invoked again.")
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise CancelledError(
                "the run passed its deadline", remedy="Allow a longer timeout, or check the model's loops."
            )
