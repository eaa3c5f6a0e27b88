# @package _global_
# deepirt train -m experiment=table3/fsai_deep_irt seed=0,1,2,3,4
# The paper's test AUC is 0.6869.
defaults:
  - override /data: fsai
  - override /model: deep_irt

refit: true
model:
  N: 5
  d: 50
  ability_tanh: false  # as in the authors' code; also the lower validation loss
data:
  window: 50  # as in the authors' code; also the lower validation loss
