"""Bayesian knowledge tracing: the likelihood with its gradient, and the online filter.

Every variant has one form. Each of init, learn, guess, slip and forget has the logit

    offset[skill] + slope[skill] × student's part,

whose sigmoid is stretched over that parameter's bounds. Slip's upper bound is lowered to
1 − guess where needed, so that knowing a skill always helps.
"""

from deepirt.ops.bkt.chains import Chains
from deepirt.ops.bkt.cpu import follow, likelihood, parameters
from deepirt.ops.bkt.formulas import GAP, NAMES

__all__ = ["GAP", "NAMES", "Chains", "follow", "likelihood", "parameters"]
