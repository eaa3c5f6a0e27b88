# Recent-PFA: an exponentially weighted rate of success in place of the wins.
_target_: deepirt.models.logistic.Logistic
name: rpfa
per_tag: [recent, fails]
log_counts: false
decay: 0.7
fit:
  _target_: deepirt.training.classical.convex.fit
  l2: 1.0  # one over the prior variance of each weight
