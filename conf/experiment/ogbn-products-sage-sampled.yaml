# @package _global_
# The Open Graph Benchmark's GraphSAGE baseline with neighbour sampling: 206,895 parameters.
defaults:
  - ogbn-products-sage
  - override /sampler: neighbor
  - _self_

sampler:
  fanout: [15, 10, 5]
  batch: 1024
train:
  epochs: 20
optimizer:
  lr: 0.003
