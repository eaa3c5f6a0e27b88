"""One pass of fitting one-parameter IRT, straight from a log's arrays."""

from deepirt.ops.rasch.cpu import ItemSums, sweep_students

__all__ = ["ItemSums", "sweep_students"]
