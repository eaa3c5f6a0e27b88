# @package _global_
# Chosen on a validation fold: deepirt train -m experiment=tuned/assist2015_pykt_practice_irt
defaults:
  - /experiment/pykt@_global_
  - override /data: assist2015_pykt
  - override /model: practice_irt

model:
  monotone: false
  memory: 32
  slots: 32
  d_k: 24
  hidden: 64
data:
  window: 200
optimizer:
  lr: 0.008
average: 2
min_delta: 0.00005
