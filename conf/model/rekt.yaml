# @package _global_
model:
  _target_: deepirt.models.rekt.ReKT
  name: rekt
  d: 64
  intervals: 200  # gaps between visits that have an embedding of their own
  dropout: 0.3
  item_shrinkage: 30000.0    # prior precisions: of an item's embedding,
  difficulty_shrinkage: 1.5  # and of its difficulty
  difficulty_noise: 0.8      # in training, as a share of the difficulty's standard error

average: 1
patience: 3
