# @package _global_
# deepirt train -m experiment=table3/synthetic_dkvmn seed=0,1,2,3,4
# The paper's test AUC is 0.8297.
defaults:
  - override /data: synthetic
  - override /model: dkvmn

refit: true
model:
  N: 50
  d: 100
