# @package _global_
# Averaged weights and a refit: deepirt train experiment=leaderboard data=fsai model=dkt
refit: true
average: 1
patience: 5
