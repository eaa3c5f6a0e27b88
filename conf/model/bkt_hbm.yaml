_target_: deepirt.models.bkt.BKT
name: bkt_hbm
forget: false
bounds:  # slip is also kept below 1 - guess
  init: [0, 1]
  learn: [0, 1]
  guess: [0.001, 0.9]
  slip: [0.001, 0.5]
  forget: [0, 0.5]
fit:
  _target_: deepirt.training.classical.bkt_sampler.fit
  weights: false
  chains: 4
  tune: 400
  draws: 500
  target_accept: 0.8
