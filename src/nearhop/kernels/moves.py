"""The primitives that move elements and compute nothing."""

VIEWS = frozenset(
    {"reshape", "squeeze", "expand_dims", "copy", "stop_gradient", "name"}
    | {"device_put", "stage", "reshard"}
)
"""Each result has the elements of its one argument."""

PIECES = frozenset({"slice", "split", "unstack"})
"""Each result is a part of its one argument."""

MOVES = (
    VIEWS
    | PIECES
    | {"broadcast_in_dim", "transpose", "rev", "tile"}
    | {"concatenate", "stack", "pad", "optimization_barrier"}
)
"""All whose results' elements come from places that the shapes and parameters decide."""
