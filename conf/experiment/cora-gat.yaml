# @package _global_
# Velickovic and others' GAT on the public Planetoid split: 8 heads of 8.
defaults:
  - override /data: cora
  - override /model: gat
  - _self_

data:
  normalize: true
model:
  heads: 8
  activation: elu
  dropout: 0.6
  input_dropout: 0.6
  attention_dropout: 0.6
train:
  epochs: 1000
  patience: 100
optimizer:
  lr: 0.005
  l2: 5.0e-4
