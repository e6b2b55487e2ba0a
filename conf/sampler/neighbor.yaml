defaults:
  - full
  - _self_

name: neighbor
