# @package _global_
# Kipf and Welling's GCN on the public Planetoid split.
defaults:
  - override /data: cora
  - override /model: gcn
  - _self_

data:
  normalize: true
model:
  hidden: 16
  input_dropout: 0.5
optimizer:
  l2: 5.0e-4
  l2_modules: [conv_0]
