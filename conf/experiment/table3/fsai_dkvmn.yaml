# @package _global_
# deepirt train -m experiment=table3/fsai_dkvmn seed=0,1,2,3,4
# The paper's test AUC is 0.6840.
defaults:
  - override /data: fsai
  - override /model: dkvmn

refit: true
model:
  N: 10
  d: 100
data:
  window: 50  # as in the authors' code; also the lower validation loss
