# Performance factors analysis: equation 3.
_target_: deepirt.models.logistic.Logistic
name: pfa
per_tag: [wins, fails]
log_counts: true  # log(1 + count), as Gervet et al. fit it; false is equation 3 to the letter
fit:
  _target_: deepirt.training.classical.convex.fit
  l2: 1.0  # one over the prior variance of each weight
