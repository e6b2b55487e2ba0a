# @package _global_
defaults:
  - cora-gat
  - override /data: citeseer
  - _self_
