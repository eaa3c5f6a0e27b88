# One-parameter IRT: equation 1 of the Deep-IRT paper.
_target_: deepirt.models.logistic.IRT
name: irt
student_sd: 1.0
fit:
  _target_: deepirt.training.classical.convex.fit
  l2: 1.0  # one over the prior variance of each weight
