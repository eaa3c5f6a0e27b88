_target_: deepirt.models.bkt.BKT
name: bkt
forget: false
bounds:  # slip is also kept below 1 - guess
  init: [0, 1]
  learn: [0, 1]
  guess: [0.001, 0.9]
  slip: [0.001, 0.5]
  forget: [0, 0.5]
fit:
  _target_: deepirt.training.classical.bkt_mode.fit
  skill_sd: 3.0  # a weak prior on each logit, which keeps rare skills finite
