defaults:
  - ibkt_hbm
  - _self_

name: ibkt_w
fit:
  weights: true
