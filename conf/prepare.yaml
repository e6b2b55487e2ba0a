defaults:
  - process
  - _self_
  - data: demo

out: ???                  # the folder to write
reorder: false            # renumber the nodes inside the store, so that neighbours lie close
overwrite: false          # replace a store that is already there

hydra:
  run:
    dir: .
