defaults:
  - demo
  - _self_

name: cora
