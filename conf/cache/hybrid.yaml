defaults:
  - auto
  - _self_

name: hybrid
