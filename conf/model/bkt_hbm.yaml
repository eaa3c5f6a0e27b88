_target_: deepirt.models.bkt.BKT
name: bkt_hbm
forget: false
bounds:  # from 0.5 up, a guess or a slip would be the likelier outcome
  init: [0, 1]
  learn: [0, 1]
  guess: [0.001, 0.49]
  slip: [0.001, 0.49]
  forget: [0, 0.5]
fit:
  _target_: deepirt.training.classical.bkt_sampler.fit
  weights: false
  chains: 4
  tune: 100        # before each round of draws
  draws: 8000      # the most for each chain; sampling stops once it has converged
  min_draws: null  # the fewest; null is 250
  target_accept: 0.8
