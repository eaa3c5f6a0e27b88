# @package _global_
# deepirt train experiment=smoke model=dkt: any model, end to end, in seconds.
defaults:
  - override /data: simulated

data:
  students: 60
  items: 20
  skills: 3
trainer:
  max_epochs: 2
