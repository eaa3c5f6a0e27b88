# Learning factors analysis: equation 2.
_target_: deepirt.models.logistic.Logistic
name: lfa
per_tag: [attempts]
log_counts: false
student_sd: 1.0
fit:
  _target_: deepirt.training.classical.convex.fit
  l2: 1.0  # one over the prior variance of each weight
