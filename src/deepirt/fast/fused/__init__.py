"""Memory models' weights and batches, laid out for the kernels in `ops.memory_step`."""

from deepirt.fast.fused.dkvmn import FusedMemory
from deepirt.fast.fused.layout import Fused, FusedBatch
from deepirt.fast.fused.monotone import FusedMonotone

__all__ = ["Fused", "FusedBatch", "FusedMemory", "FusedMonotone"]
