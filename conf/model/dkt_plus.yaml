# DKT with prediction-consistent regularisation (Yeung and Yeung 2018).
defaults:
  - dkt
  - _self_

name: dkt_plus
reconstruction: 0.1
waviness_l1: 0.003
waviness_l2: 3.0
