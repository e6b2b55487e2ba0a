# @package _global_
defaults:
  - cora-gcn
  - override /data: pubmed
  - _self_
