# @package _global_
# The Open Graph Benchmark's GCN baseline (Hu and others, 2020): 110,120 parameters.
defaults:
  - override /data: ogbn-arxiv
  - override /model: gcn
  - _self_

model:
  layers: 3
  hidden: 256
  norm: batch
train:
  epochs: 500
