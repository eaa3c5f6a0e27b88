"""Answers that would give away their own results: copies, skill rows, and sorted results."""
