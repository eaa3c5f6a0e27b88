"""The fused training step of the memory models. `deepirt.fast.fused` lays out its arrays."""

from deepirt.ops.memory_step.dkvmn import follow_students, make_tables, tables_back

__all__ = ["follow_students", "make_tables", "tables_back"]
