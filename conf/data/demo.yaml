name: demo
root: null                # where named sets are kept; null is $NEARHOP_DATA, else the cache
path: null                # a graph file or folder, or a prepared store
normalize: false          # scale each node's features to sum to 1
communities: null         # with data=demo: how many, of 100 nodes each; null is 24
train_fraction: null      # draw a new split that trains on this share of the labelled nodes
split_seed: 0             # of that split
