# @package _global_
# Chosen on a validation fold: deepirt train -m experiment=tuned/assist2015_pykt_akt
defaults:
  - /experiment/pykt@_global_
  - override /data: assist2015_pykt
  - override /model: akt
  - override /scheduler: cosine

model:
  blocks: 2
  d: 32
  d_ff: 64
  dropout: 0.05
optimizer:
  lr: 0.003
trainer:
  max_epochs: 12
