"""Practice IRT's ability for many questions at once. See `deepirt.fast.practice_ranker`."""

from deepirt.ops.ranking.cpu import abilities

__all__ = ["abilities"]
