# @package _global_
# deepirt train -m experiment=table3/statics2011_dkvmn seed=0,1,2,3,4
# The paper's test AUC is 0.8317.
defaults:
  - override /data: statics2011
  - override /model: dkvmn

refit: true
model:
  N: 5
  d: 200
