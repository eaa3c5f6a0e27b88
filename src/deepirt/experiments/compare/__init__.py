"""Finished runs side by side: scores, tests of their differences, and the page."""
