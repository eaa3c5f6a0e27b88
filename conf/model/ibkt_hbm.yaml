defaults:
  - bkt_hbm
  - _self_

name: ibkt_hbm
individual: [init, learn]
