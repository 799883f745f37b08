"""The runtime: tensors, nodes, subgraphs, memory and the delegate protocol. It knows no operator."""

from lite.affinity import usable_cores
from lite.core.arena import ArenaPlan, Lifetime, plan_arena
from lite.core.memory import MemoryStats
from lite.core.partitioning import Grouping, Subset, partition
from lite.core.profiler import ProfileEvent, Profiler
from lite.core.protocol import (
    Claim,
    Context,
    Delegate,
    DelegateFlags,
    DelegateParams,
    Node,
    Registration,
    Selection,
)
from lite.core.repeating import Repeatable
from lite.core.resolver import OpResolver
from lite.core.spec import TensorSpec
from lite.core.storage import SLACK, aligned_array, aligned_bytes
from lite.core.subgraph import State, Subgraph
from lite.core.tensor import AllocationType, Tensor

__all__ = [
    "SLACK",
    "AllocationType",
    "ArenaPlan",
    "Claim",
    "Context",
    "Delegate",
    "DelegateFlags",
    "DelegateParams",
    "Grouping",
    "Lifetime",
    "MemoryStats",
    "Node",
    "OpResolver",
    "ProfileEvent",
    "Profiler",
    "Registration",
    "Repeatable",
    "Selection",
    "State",
    "Subgraph",
    "Subset",
    "Tensor",
    "TensorSpec",
    "aligned_array",
    "aligned_bytes",
    "partition",
    "plan_arena",
    "usable_cores",
]
