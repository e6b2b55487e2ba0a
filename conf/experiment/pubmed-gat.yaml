# @package _global_
defaults:
  - cora-gat
  - override /data: pubmed
  - _self_

model:
  output_heads: 8
optimizer:
  lr: 0.01
  l2: 1.0e-3
