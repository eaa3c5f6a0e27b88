"""What the logistic models know of a student: counts of earlier answers, and an ability."""

from deepirt.ops.counts.cpu import FEATURES, INTERCEPT, abilities, design, dot

__all__ = ["FEATURES", "INTERCEPT", "abilities", "design", "dot"]
