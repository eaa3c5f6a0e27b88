# LightGBM on the history features of practice_irt.
_target_: deepirt.models.gbm.GBM
name: gbm
fit:
  _target_: deepirt.training.classical.boosting.fit
  leaves: 31
  rate: 0.06
  leaf_answers: 100      # the fewest in a leaf
  feature_share: 1.0     # of the features that each tree may use
  rounds: 2000           # at most
  patience: 30           # rounds without a lower validation loss before boosting stops
  max_answers: 10000000  # in a larger log, the trees see a sample of the students
