defaults:
  - han
  - _self_

_target_: nearhop.nn.MAGNN
instances: 100            # how many of each metapath a node keeps; null is all
