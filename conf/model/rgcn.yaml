defaults:
  - gcn
  - _self_

_target_: nearhop.nn.RGCN
bases: null               # how many matrices a layer's relations share; null gives each its own
inputs: all               # whose features to read: all, target or none; other nodes are learnt
