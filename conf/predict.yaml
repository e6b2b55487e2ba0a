defaults:
  - process
  - _self_
  - data: null

run: ???                  # the folder of a finished `nearhop train`
out: ???                  # the table to write: FILE.csv or FILE.parquet
columns: auto             # after id and prediction: probabilities, outputs, embeddings or none
pairs: null               # for a link run: a table of pairs of ids to score
top: null                 # or else how many new links to list for each node; null is 10
kernel: auto              # auto, xla or jit
chunk: 4194304            # about how many edges are in memory at a time

data:
  name: run               # the run's own graph, unless data=NAME or data.path picks another
  root: null              # where named sets are kept
  path: null              # a graph file or folder, or a prepared store
  normalize: false        # follows the run, unless it is set on the command line
  nodes: null             # with an edge table as path: the node table
  features: null          # a JSON file of features; columns are found by the run's names
  label: null             # a column to keep out of the features; none is needed
  id: null                # this and the next five follow the run; see `nearhop train --help`
  sender: null
  receiver: null
  weight: null
  fill: null
  undirected: null
  header: null            # these three settle what a file leaves unclear
  decimal: null
  encoding: null

hydra:
  run:
    dir: .
