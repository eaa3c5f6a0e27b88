# @package _global_
# deepirt train -m experiment=table3/assist2009_paper_dkt seed=0,1,2,3,4
# The paper's test AUC is 0.8156.
defaults:
  - override /data: assist2009_paper
  - override /model: dkt

refit: true
patience: 5
model:
  d: 100
