# @package _global_
# deepirt train -m experiment=table3/assist2009_paper_deep_irt seed=0,1,2,3,4
# The paper's test AUC is 0.8165.
defaults:
  - override /data: assist2009_paper
  - override /model: deep_irt

refit: true
model:
  N: 20
  d: 100
  ability_tanh: false  # as in the authors' code; also the lower validation loss
