# @package _global_
# deepirt train -m experiment=table3/fsai_dkt seed=0,1,2,3,4
# The paper's test AUC is 0.6942.
defaults:
  - override /data: fsai
  - override /model: dkt

refit: true
patience: 5
model:
  d: 100
