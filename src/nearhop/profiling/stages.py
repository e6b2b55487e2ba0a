"""Which stage of a network, and which class of kernel, a compiled operation belongs to."""

import re
from collections import Counter, deque
from typing import NamedTuple

from nearhop.kernels.cost import declared_in
from nearhop.profiling.hlo import Instruction
from nearhop.profiling.work import COLLECTIVES, MOVING, is_product

STAGES = (
    *("subgraph_build", "transfer", "feature_projection", "neighbour_aggregation"),
    *("semantic_aggregation", "node_update", "exchange", "loss", "optimizer", "dispatch"),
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
        # A product that the passes moved out of a message works on node rows, not along edges.
        if stage is None or stage == "neighbour_aggregation":
            stage = "feature_projection"
        return Place(stage, "dense", scope)
    opcodes = {part.opcode for part in parts}
    if opcodes & {"gather", "scatter", "sort"}:
        kind = "topology"
    else:
        kind = "rearrangement" if opcodes <= MOVING - {"select"} else "element_wise"
    return Place(
        stage or ("feature_projection" if _of_product(scope) else "node_update"), kind, scope
    )


def _marked(scope: str) -> str | None:
    """The innermost stage. A transformation wraps a scope's name, as in `transpose(jvp(loss))`."""
    marks = [word for word in re.findall(r"[\w.']+", scope) if word in _MARKS]
    return _MARKS[marks[-1]] if marks else None


def _of_product(scope: str) -> bool:
    """Whether XLA made the operation out of a product, or to lay out its operand."""
    return scope.endswith("dot_general")


def _main_scope(parts: list[Instruction]) -> str:
    named = [part for part in reversed(parts) if _is_traced(part)]
    elements: Counter[str | None] = Counter()
    for part in named:
        elements[_marked(part.scope)] += part.size * (part.opcode not in ("broadcast", "bitcast"))
    return max(named, key=lambda part: elements[_marked(part.scope)]).scope if named else ""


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
    """A parameter's name is that of an argument, and a constant's that of any of its uses."""
    return bool(instruction.scope) and instruction.opcode not in ("parameter", "constant")
