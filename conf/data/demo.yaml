name: demo
root: null                # where named sets are kept; null is $NEARHOP_DATA, else the cache
path: null                # a graph file or folder, or a prepared store
normalize: false          # scale each node's features to sum to 1
communities: null         # with data=demo: how many, of 100 nodes each; null is 24
train_fraction: null      # draw a new split that trains on this share of the labelled nodes
split_seed: 0             # of that split, or of the 60/20/20 one for a graph with none
undirected: null          # true or false; null follows the format
nodes: null               # with an edge table as path: the node table
id: null                  # its column of ids, by name or by number from 1; null is the first
label: null               # its label column, or a [list] of several
label_type: null          # classes or values; null follows the content
unlabelled: null          # the [labels] that mean "no label"; null is NaN, N/A, -1 and the like
features: null            # a [list] of columns, or a JSON file; null is every column of numbers
ignore: null              # a [list] of columns that are no features
fill: null                # the value of a missing feature; null refuses it
split: null               # the column of train, val and test, or one of a set's own splits
sender: null              # the edge table's columns; null is the first two
receiver: null
weight: null              # its column of weights, or false; null is one named weight
header: null              # whether a table's first row names its columns, if that is unclear
decimal: null             # point or comma, if that is unclear
encoding: null            # of text that is not Unicode, such as cp1252
