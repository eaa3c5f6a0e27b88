_target_: deepirt.models.bkt.BKT
name: bkt
forget: false
bounds:  # from 0.5 up, a guess or a slip would be the likelier outcome
  init: [0, 1]
  learn: [0, 1]
  guess: [0.001, 0.49]
  slip: [0.001, 0.49]
  forget: [0, 0.5]
fit:
  _target_: deepirt.training.classical.bkt_mode.fit
  skill_sd: 3.0  # a weak prior on each logit, which keeps rare skills finite
