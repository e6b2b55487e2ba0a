# @package _global_
# The Open Graph Benchmark's GraphSAGE baseline: 218,664 parameters.
defaults:
  - ogbn-arxiv-gcn
  - override /model: sage
  - _self_
