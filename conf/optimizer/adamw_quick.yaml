# For a small network that converges in a few hundred steps, as practice_irt's does.
defaults:
  - adam
  - _self_

lr: 0.012
betas: [0.8, 0.99]
weight_decay: 0.05
