# @package _global_
# How the leaderboard trains a model: deepirt train experiment=leaderboard data=fsai model=dkt
refit: true
average: 1
patience: 5
