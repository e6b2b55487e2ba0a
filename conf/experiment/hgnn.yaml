# @package _global_
# Whole-graph inference of three models on three data sets, all at one width. Run it with
# `nearhop profile -m`, and give the sweep's folder to experiments/hgnn_study.py.
defaults:
  - override /data: hgb-dblp
  - override /model: han
  - _self_

model:
  hidden: 64
  heads: 8
prune: none
profile:
  mode: inference

hydra:
  sweeper:
    params:
      data: hgb-acm,hgb-dblp,hgb-imdb
      model: rgcn,han,magnn
