defaults:
  - demo
  - _self_

name: citeseer
