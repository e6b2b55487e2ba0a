"""Which stage of a network, and which class of kernel, a compiled operation belongs to."""

import re
from collections import Counter, deque
from typing import NamedTuple

from nearhop.kernels.cost import declared_in
from nearhop.profiling.hlo import Instruction
from nearhop.profiling.work import COLLECTIVES, MOVING, is_product

STAGES = (
    *("subgraph_build", "transfer", "feature_projection", "neighbour_aggregation"),
    *(
        "semantic_aggregation",
        "node_update",
        "exchange",
        "readout",
        "loss",
        "optimizer",
        "dispatch",
    ),
)
"""A `jax.named_scope` of such a name marks one, as does a `TraceAnnotation` on the host."""
CLASSES = ("dense", "topology", "element_wise", "rearrangement", "host")

_MARKS = {stage: stage for stage in STAGES} | {"allreduce": "exchange"}


class Place(NamedTuple):
    stage: str
    kind: str
    scope: str


def in_words(name: str) -> str:
    return "element-wise" if name == "element_wise" else name.replace("_", " ")


def is_collective(kernel: Instruction) -> bool:
    return kernel.opcode.startswith(COLLECTIVES)


def place_of(kernel: Instruction) -> Place:
    """A fusion belongs to its product, or else to the stage that computes most of its elements."""
    parts = [part for part in kernel.body if part.opcode not in ("parameter", "constant")]
    parts = parts or [kernel]
    product = next(filter(is_product, parts), None)
    scope = (product and product.scope) or _main_scope(parts) or _nearest_scope(kernel)
    stage, declared = _marked(scope), declared_in(scope)
    if is_collective(kernel):
        return Place("exchange", "rearrangement", scope)
    if declared and declared.kernel == "sweep":
        return Place(stage or "neighbour_aggregation", "topology", scope)
    if product or declared:
        return Place(stage or "feature_projection", "dense", scope)
    opcodes = {part.opcode for part in parts}
    if opcodes & {"gather", "scatter", "sort"}:
        kind = "topology"
    else:
        kind = "rearrangement" if opcodes <= MOVING - {"select"} else "element_wise"
    return Place(_stage(scope), kind, scope)


def _stage(scope: str) -> str:
    if marked := _marked(scope):
        return marked
    if scope.endswith("dot_general"):  # XLA made it out of a product, or to lay out an operand
        return "feature_projection"
    return "neighbour_aggregation" if "propagate" in _words(scope) else "node_update"


def _words(scope: str) -> list[str]:
    """The scopes' names. A transformation wraps one, as in `transpose(jvp(loss))`."""
    return re.findall(r"[\w.]+", scope)


def _marked(scope: str) -> str | None:
    """The innermost stage."""
    return next((_MARKS[word] for word in reversed(_words(scope)) if word in _MARKS), None)


def _main_scope(parts: list[Instruction]) -> str:
    named = [part for part in reversed(parts) if _is_traced(part)]
    elements: Counter[str] = Counter()
    for part in named:
        elements[_stage(part.scope)] += part.size * (part.opcode not in ("broadcast", "bitcast"))
    return max(named, key=lambda part: elements[_stage(part.scope)]).scope if named else ""


def _nearest_scope(kernel: Instruction) -> str:
    """XLA's own copies have no name, and are made for the sake of what reads them."""
    queue, seen = deque([kernel]), {kernel}
    while queue:
        if _is_traced(found := queue.popleft()):
            return found.scope
        users = [user for user in found.users if user.users or user.opcode != "tuple"]
        queue += [other for other in (*users, *found.operands) if other not in seen]
        seen.update(queue)
    return ""


def _is_traced(instruction: Instruction) -> bool:
    """Whether its name is a whole path to a primitive. XLA leaves some with just either end.

    A parameter's name is that of an argument, and a constant's that of any of its uses.
    """
    whole = "/" in instruction.scope and not instruction.scope.endswith(")")
    return whole and instruction.opcode not in ("parameter", "constant")
