# @package _global_
# Section 4.2.2 of the paper: deepirt train -m experiment=paper data=statics2011 model=deep_irt
hydra:
  mode: MULTIRUN
  sweeper:
    final_seeds: 5
    params:
      model.N: 5,10,20,50,100
      model.d: 10,50,100,200
