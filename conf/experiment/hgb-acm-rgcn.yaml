# @package _global_
# RGCN on HGB's ACM.
defaults:
  - override /data: hgb-acm
  - override /model: rgcn
  - _self_

model:
  layers: 3
  hidden: 16
  dropout: 0.0
  inputs: all
train:
  epochs: 150
  patience: 40
optimizer:
  lr: 0.01
  l2: 0.0
