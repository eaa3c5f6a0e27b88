# @package _global_
model:
  _target_: deepirt.models.sakt.SAKT
  name: sakt
  d: 64
  heads: 4
  blocks: 1
  dropout: 0.2
  window: 200   # the most steps that it sees at once
  stride: null  # how far a full window moves on; null is half a window
average: 1
patience: 3
