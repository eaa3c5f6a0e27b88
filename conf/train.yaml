defaults:
  - _self_
  - data: simulated
  - optimizer: adam
  - scheduler: null
  - callbacks: none
  - trainer: auto
  - model: deep_irt
  - logger: wandb
  - experiment: null
  - hydra: deepirt
  - override hydra/sweeper: study
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0             # weights, shuffling and dropout; data.seed makes the split
patience: 10        # validations without a lower loss before training stops
min_delta: null     # how much lower the loss must be for that; null counts any fall
average: 0          # keep a moving average of the weights over about this many epochs
refit: false        # then train afresh on all training students, for the best number of epochs
refit_epochs: null  # skip validation, and train on all training students for this many
score_test: true
threads: null       # null uses every core, or in a parallel sweep, an equal share
fast: true          # take fused or replayed steps where they prove equal to the model's code

data:
  split: student      # or time, or item
  test_fraction: 0.3  # 0 trains a model to deploy
  train_fraction: null  # train on only this share of the training students
  scoring: null       # pykt scores as pyKT does: no first answers, and histories of 199
  own_split: null     # false ignores the log's own test answers and folds
  cut: null           # for a split by time: when the test period starts
  fold: 0             # which fifth of the training students validates, or which of the log's folds
  seed: 0
  tag: auto           # what the model tells apart: item, skill or both
  usual_tag: null     # what auto means here, for a model that uses one kind
  batch_size: 32
  batch_answers: null # or batches of about so many answers, in place of batch_size windows
  window: 200         # training sequences are cut to this many steps, unless null; scoring never is
