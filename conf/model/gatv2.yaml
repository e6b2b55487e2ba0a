defaults:
  - gcn
  - _self_

_target_: nearhop.nn.GATv2
