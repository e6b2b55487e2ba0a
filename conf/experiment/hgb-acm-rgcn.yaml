# @package _global_
# RGCN on HGB's ACM.
# inputs, dropout and l2 are the best of eight settings by validation Macro-F1 over three seeds.
defaults:
  - override /data: hgb-acm
  - override /model: rgcn
  - _self_

model:
  layers: 3
  hidden: 16
  dropout: 0.5
  inputs: target
train:
  epochs: 150
  patience: 40
optimizer:
  lr: 0.01
  l2: 0.001
