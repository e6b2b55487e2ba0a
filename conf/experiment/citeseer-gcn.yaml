# @package _global_
defaults:
  - cora-gcn
  - override /data: citeseer
  - _self_
