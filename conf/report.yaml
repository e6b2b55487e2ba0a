defaults:
  - process
  - _self_

run: ???                  # the folder of a sweep or a run, or a list such as [one,two]
out: null                 # the folder for the report's files; null is the first of `run`
rows: []                  # keys that get a row for each value, such as [model.layers]
digits: 1                 # after the decimal point of a percentage
plots: true               # draw the learning curves

hydra:
  run:
    dir: .
