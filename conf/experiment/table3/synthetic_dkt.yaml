# @package _global_
# deepirt train -m experiment=table3/synthetic_dkt seed=0,1,2,3,4
# The paper's test AUC is 0.8165.
defaults:
  - override /data: synthetic
  - override /model: dkt

refit: true
patience: 5
model:
  d: 200
