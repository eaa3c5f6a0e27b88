# @package _global_
# Chosen on validation students: deepirt train experiment=tuned/statics2011_monotone_irt
defaults:
  - override /data: statics2011
  - override /model: monotone_irt

refit: true
model:
  N: 32
  d: 32
  item_shrinkage: 50.0
  difficulty_shrinkage: 1.0
  skill_shrinkage: 5.0
data:
  window: 1000
  batch_size: 16
