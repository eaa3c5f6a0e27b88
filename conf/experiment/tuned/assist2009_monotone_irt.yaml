# @package _global_
# Chosen on validation students: deepirt train experiment=tuned/assist2009_monotone_irt
defaults:
  - override /data: assist2009
  - override /model: monotone_irt

refit: true
model:
  d_k: 64
  init_sd: 0.5
optimizer:
  lr: 0.01
