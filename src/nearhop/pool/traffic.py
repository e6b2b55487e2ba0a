"""Count the bytes that a traced program sends between devices."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from jax.extend import core


def traffic(eqns: Iterable[core.JaxprEqn], devices: int) -> Counter[str]:
    """Bytes "exchanged" as rows and states, and in sums over all devices ("allreduce").

    Both are totals over the devices, with padding, and without what a device keeps. A sum counts
    as a ring sends it: 2 (devices - 1) times its size.
    """
    total = Counter({"exchanged": 0, "allreduce": 0})
    for eqn in eqns:
        name = eqn.primitive.name
        copies = {
            "ppermute": len(eqn.params.get("perm", ())),
            "all_to_all": devices - 1,
            "reduce_scatter": devices - 1,
            "all_gather": devices * (devices - 1),
            "psum": 2 * (devices - 1),
        }
        if name in copies:
            arrays: list[Any] = [var.aval for var in eqn.invars]
            size = sum(array.size * array.dtype.itemsize for array in arrays)
            total["allreduce" if name == "psum" else "exchanged"] += copies[name] * size
        for inner in core.jaxprs_in_params(eqn.params):
            repeats = eqn.params["length"] if name == "scan" else 1
            total.update({kind: n * repeats for kind, n in traffic(inner.eqns, devices).items()})
    return total
