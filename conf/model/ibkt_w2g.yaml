defaults:
  - ibkt_w
  - _self_

name: ibkt_w2g
groups: 2
