# @package _global_
# deepirt train -m experiment=table3/assist2015_dkvmn seed=0,1,2,3,4
# The paper's test AUC is 0.7294.
defaults:
  - override /data: assist2015
  - override /model: dkvmn

refit: true
model:
  N: 100
  d: 50
