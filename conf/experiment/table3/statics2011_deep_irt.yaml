# @package _global_
# deepirt train -m experiment=table3/statics2011_deep_irt seed=0,1,2,3,4
# The paper's test AUC is 0.8309.
defaults:
  - override /data: statics2011
  - override /model: deep_irt

refit: true
model:
  N: 5
  d: 100
  ability_tanh: false  # as in the authors' code; also the lower validation loss
