defaults:
  - node

name: link
val: 0.05
test: 0.1
negatives: 1
