# @package _global_
model:
  _target_: deepirt.models.rekt.ReKT
  name: rekt
  d: 64
  intervals: 200  # gaps between visits that have an embedding of their own
  dropout: 0.4
  item_shrinkage: 30.0        # prior precisions: of an item's embedding,
  difficulty_shrinkage: 10.0  # and of its difficulty
average: 1
patience: 3
