defaults:
  - auto
  - _self_

name: degree
