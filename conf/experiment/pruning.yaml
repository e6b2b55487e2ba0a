# @package _global_
# Epoch time against label rate and depth, for each mode and timing. Run it with -m, and give the
# sweep's folder to experiments/pruning_study.py.
defaults:
  - override /data: demo
  - override /model: gcn
  - _self_

data:
  communities: 500
train:
  epochs: 20
  eval_every: 20

hydra:
  sweeper:
    params:
      data.train_fraction: 0.001,0.01,0.1
      model.layers: 2,3,4
      prune: none,backward,both
      paths: prepared,on_the_fly
