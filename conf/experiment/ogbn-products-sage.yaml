# @package _global_
# The Open Graph Benchmark's full-graph GraphSAGE baseline: 206,895 parameters.
defaults:
  - ogbn-products-gcn
  - override /model: sage
  - _self_
