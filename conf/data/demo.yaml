name: demo
root: null                # where named sets are kept; null is $NEARHOP_DATA, else the cache
path: null                # with data=file: a graph file or folder
normalize: false          # scale each node's features to sum to 1
