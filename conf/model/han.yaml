defaults:
  - gcn
  - _self_

_target_: nearhop.nn.HAN
layers: 1
metapaths: null           # such as [PAP,PSP]; null goes to each other type and back
metapath_limit: 100000000 # the most edges, or instances, that one may have
inputs: all               # whose features to read: all, target or none; other nodes are learnt
