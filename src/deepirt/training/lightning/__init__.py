"""Fitting by gradient descent, on Lightning."""
