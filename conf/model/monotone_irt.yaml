# @package _global_
model:
  _target_: deepirt.models.monotone_irt.MonotoneIRT
  name: monotone_irt
  N: 64
  d: 16
  d_k: 32
  features: 16
  init_sd: 0.1
  item_shrinkage: 30.0       # prior precisions: of an item's embedding about its skills',
  difficulty_shrinkage: 1.5  # of its difficulty about theirs,
  skill_shrinkage: 3.0       # and of a skill's embedding about zero
optimizer:
  lr: 0.012
average: 1
patience: 5
