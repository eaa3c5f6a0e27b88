# @package _global_
# deepirt train -m experiment=table3/synthetic_deep_irt seed=0,1,2,3,4
# The paper's test AUC is 0.8298.
defaults:
  - override /data: synthetic
  - override /model: deep_irt

refit: true
model:
  N: 20
  d: 50
  ability_tanh: false  # as in the authors' code; also the lower validation loss
