# @package _global_
# pyKT's protocol: deepirt train -m experiment=pykt data=assist2015_pykt model=dkt
# Each of five folds' models is scored on the test students. A search uses validation only.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.fold: 0,1,2,3,4

score_test: true
data:
  scoring: pykt
