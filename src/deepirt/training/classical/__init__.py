"""Fitting by a solver or a sampler."""
