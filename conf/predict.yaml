defaults:
  - process
  - _self_
  - data: null

run: ???                  # the folder of a finished `nearhop train`
out: ???                  # the table to write: FILE.csv or FILE.parquet
columns: probabilities    # after id and prediction: probabilities, outputs, embeddings or none
kernel: auto              # auto, xla or jit
chunk: 4194304            # about how many edges are in memory at a time

data:
  name: run               # the run's own graph, unless data=NAME or data.path picks another
  root: null              # where named sets are kept
  path: null              # a graph file or folder, or a prepared store
  normalize: false        # follows the run, unless it is set on the command line

hydra:
  run:
    dir: .
