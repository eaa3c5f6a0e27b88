"""Sweeps, folds, the paper's protocol and comparisons."""
