# @package _global_
defaults:
  - override /optimizer: adamw_quick

model:
  _target_: deepirt.models.practice_irt.PracticeIRT
  name: practice_irt
  monotone: true         # false gives up the guarantee, for accuracy alone
  d_k: 12
  hidden: 48
  mixes: 8
  memory: null           # the size of the freed model's LSTM; null is 16
  slots: null            # gives the freed model a key-value memory too
  item_shrinkage: 30.0   # prior precisions: of an item's embedding about its skills',
  skill_shrinkage: 10.0  # and of a skill's about zero
data:
  window: null
  batch_answers: 2000
average: 1
patience: 2
min_delta: 0.0003
