# @package _global_
# Hit ratio, bytes, device memory and time against the policy and the size of the static cache.
# Run it with -m, and give the sweep's folder to experiments/cache_study.py.
defaults:
  - override /data: demo
  - override /model: sage
  - override /sampler: neighbor
  - _self_

features: host
sampler:
  batch: 32
train:
  epochs: 4
  eval_every: 4

hydra:
  sweeper:
    params:
      cache: none,degree,reachable,reuse,hybrid
      cache.fraction: 0.02,0.05,0.1,0.2,0.4
