defaults:
  - demo
  - _self_

name: hgb-acm
