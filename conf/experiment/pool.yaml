# @package _global_
# Bytes, balance, memory and time against the number of devices, for each partition and exchange.
# Run it with -m, and give the sweep's folder to experiments/pool_study.py.
defaults:
  - override /data: demo
  - override /model: gcn
  - _self_

prune: none
train:
  epochs: 10
  eval_every: 10

hydra:
  sweeper:
    params:
      pool.devices: 2,4,8
      pool.partition: metis,rows,hash
      pool.exchange: auto,pull,push,p3
