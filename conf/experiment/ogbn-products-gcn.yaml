# @package _global_
# The Open Graph Benchmark's full-graph GCN baseline (Hu and others, 2020): 103,727 parameters.
defaults:
  - override /data: ogbn-products
  - override /model: gcn
  - _self_

model:
  layers: 3
  hidden: 256
train:
  epochs: 300
