# @package _global_
# MAGNN on HGB's IMDB, with 8 heads of 8.
# input_dropout and l2 are the best of four settings by validation Macro-F1 over two seeds.
defaults:
  - override /data: hgb-imdb
  - override /model: magnn
  - _self_

model:
  metapaths: [MDM, MAM, MKM]
  heads: 8
  activation: elu
  dropout: 0.0
  input_dropout: 0.2
  attention_dropout: 0.6
train:
  epochs: 200
  patience: 40
optimizer:
  lr: 0.005
  l2: 0.0001
