defaults:
  - auto
  - _self_

name: reachable
