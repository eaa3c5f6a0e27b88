_target_: hydra_plugins.deepirt_sweeper.OptunaSweeper
n_trials: 30     # for a search over ranges; a grid runs each of its points
prune: auto      # auto prunes a search over ranges, and never a grid
width: null      # trials proposed at once; null follows the launcher
final_seeds: 0   # refit the best setting with this many seeds, and score test students
params: null     # sweeps as in overrides; a model.* key applies to the models that have it
