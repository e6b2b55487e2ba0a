defaults:
  - demo
  - _self_

name: ogbl-ddi
