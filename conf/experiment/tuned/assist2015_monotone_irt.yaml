# @package _global_
# Chosen on validation students: deepirt train experiment=tuned/assist2015_monotone_irt
defaults:
  - override /data: assist2015
  - override /model: monotone_irt

refit: true
model:
  d_k: 64
optimizer:
  lr: 0.006
