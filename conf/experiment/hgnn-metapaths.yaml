# @package _global_
# The rest of the study `hgnn`: one metapath of each length, and then more of them together.
defaults:
  - override /data: hgb-dblp
  - override /model: han
  - _self_

model:
  hidden: 64
  heads: 8
profile:
  mode: inference

hydra:
  sweeper:
    params:
      model: han,magnn
      model.metapaths: "[APA],[APAPA],[APAPAPA],[APAPAPAPA],[APA,APVPA],[APA,APVPA,APTPA]"
