# @package _global_
model:
  _target_: deepirt.models.rekt.ReKT
  name: rekt
  d: 64
  intervals: 200  # gaps between visits that have an embedding of their own
  dropout: 0.2
  item_shrinkage: 3000.0       # prior precisions: of an item's embedding,
  difficulty_shrinkage: 300.0  # and of its difficulty
average: 1
patience: 3
