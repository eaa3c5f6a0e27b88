# @package _global_
# deepirt train -m experiment=table3/assist2009_paper_dkvmn seed=0,1,2,3,4
# The paper's test AUC is 0.8161.
defaults:
  - override /data: assist2009_paper
  - override /model: dkvmn

refit: true
model:
  N: 10
  d: 50
