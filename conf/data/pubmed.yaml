defaults:
  - demo
  - _self_

name: pubmed
