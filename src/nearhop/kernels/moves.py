"""The primitives that compute nothing themselves: they move elements, or call a jaxpr."""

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

PLAIN_CALLS = frozenset({"jit", "closed_call", "checkpoint", "remat2"})
CALLS = PLAIN_CALLS | {"custom_jvp_call", "custom_vjp_call"}
"""Each runs the one jaxpr that it holds. Those that are not plain bring a derivative too."""
