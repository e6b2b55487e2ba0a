defaults:
  - auto
  - _self_

name: reuse
