"""Difficulties that learn from one answer at a time. See `deepirt.inference.learned`."""

from deepirt.ops.shifts.cpu import ANSWERS, DRIFT, SHIFT, VARIANCE, follow

__all__ = ["ANSWERS", "DRIFT", "SHIFT", "VARIANCE", "follow"]
