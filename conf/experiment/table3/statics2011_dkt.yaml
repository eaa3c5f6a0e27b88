# @package _global_
# deepirt train -m experiment=table3/statics2011_dkt seed=0,1,2,3,4
# The paper's test AUC is 0.8271.
defaults:
  - override /data: statics2011
  - override /model: dkt

refit: true
patience: 5
model:
  d: 100
