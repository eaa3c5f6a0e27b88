# @package _global_
model:
  _target_: deepirt.models.akt.AKT
  name: akt
  d: 64
  heads: 4
  blocks: 1
  d_ff: 128
  window: 200      # steps that each layer attends to
  dropout: 0.2
  shrinkage: 1500.0  # the prior precision of each item's Rasch difficulty
average: 1
patience: 3
