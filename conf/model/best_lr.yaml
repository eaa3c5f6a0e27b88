# Best-LR (Gervet et al. 2020).
_target_: deepirt.models.logistic.BestLR
name: best_lr
per_tag: [wins, fails]
per_item: [wins, fails]
overall: [wins, fails]
log_counts: true
fit:
  _target_: deepirt.training.classical.convex.fit
  l2: 1.0  # one over the prior variance of each weight
