defaults:
  - process
  - _self_
  - data: demo

out: ???                  # the folder to write
reorder: false            # renumber the nodes inside the store, so that neighbours lie close
overwrite: false          # replace a store that is already there
pool:
  devices: 1              # above 1, keep a partition for a pool of that many devices
  partition: metis        # metis, rows or hash

hydra:
  run:
    dir: .
