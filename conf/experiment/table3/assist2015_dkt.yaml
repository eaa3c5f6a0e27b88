# @package _global_
# deepirt train -m experiment=table3/assist2015_dkt seed=0,1,2,3,4
# The paper's test AUC is 0.7285.
defaults:
  - override /data: assist2015
  - override /model: dkt

refit: true
patience: 5
model:
  d: 200
