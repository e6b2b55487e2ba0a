defaults:
  - demo
  - _self_

name: ogbn-products
