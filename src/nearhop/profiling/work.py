"""The FLOPs and bytes of one call of a kernel, from its shapes.

A floating-point operation counts 1, an exponential too, and integer work counts 0. Bytes are what
the kernel loads and stores, wherever that lies: each operand once, and a gathered row each time it
is gathered.
"""

import math
from typing import NamedTuple

from nearhop.kernels.cost import declared_in
from nearhop.profiling.hlo import Instruction

CONTAINERS = {"while", "conditional", "call"}
"""Their work is that of the kernels inside them, which are traced too."""
_SELECTING = {"gather", "slice", "dynamic-slice"}
_UPDATING = {"dynamic-update-slice": 1, "scatter": -1}
"""These work in place. The number says which operand is the update."""
MOVING = {
    *("parameter", "constant", "iota", "tuple", "get-tuple-element", "bitcast", "copy", "convert"),
    *("broadcast", "reshape", "transpose", "reverse", "concatenate", "pad", "select"),
    *("slice", "dynamic-slice", "dynamic-update-slice", "gather", "bitcast-convert"),
}
COLLECTIVES = ("all-", "collective-", "reduce-scatter", "ragged-all-to-all", "send", "recv")


class Work(NamedTuple):
    """`footprint` is the memory in which the `bytes` lie."""

    flops: float = 0
    bytes: float = 0
    footprint: float = 0


def is_product(instruction: Instruction) -> bool:
    if instruction.opcode == "custom-call":
        declared = declared_in(instruction.scope)
        ours = declared is not None and declared.kernel == "product"
        return ours or instruction.target.startswith(("__cublas", "__onednn$matmul"))
    return instruction.opcode in ("dot", "convolution")


def work_of(kernel: Instruction) -> Work:
    if kernel.opcode in CONTAINERS:
        return Work()
    held = kernel.bytes + sum(operand.bytes for operand in set(kernel.operands))
    if kernel.target.startswith("nearhop_") and (declared := declared_in(kernel.scope)):
        return Work(declared.flops, declared.bytes, min(held, declared.bytes))
    body, root = (kernel.body, kernel.root) if kernel.root else ((kernel,), kernel)
    inputs = [i for i in body if i.opcode == "parameter"] if kernel.root else set(kernel.operands)
    needed = _needed(body, root)
    results = root.operands if root.opcode == "tuple" else [root]
    moved = sum(_bytes(i, needed.get(i, 0)) for i in inputs) + sum(map(_written, results))
    flops = sum(_flops(i, needed.get(i, 0)) for i in body)
    return Work(flops, moved, min(held, moved))


def _needed(body: tuple[Instruction, ...], root: Instruction) -> dict[Instruction, float]:
    """How many elements of each value are computed or read. A fusion makes only those it uses."""
    needed: dict[Instruction, float] = {root: root.size}
    for user in reversed(body):
        count = needed.get(user, 0)
        for position, operand in enumerate(user.operands):
            wanted = operand.size * count / max(user.size, 1)
            if position == 0 and user.opcode in _SELECTING:
                wanted = count
            elif position == 0 and user.opcode in _UPDATING:
                wanted = user.operands[-1].size if user.opcode == "scatter" else 0
            needed[operand] = max(needed.get(operand, 0), wanted)
    return needed


def _bytes(value: Instruction, elements: float) -> float:
    return value.bytes * elements / max(value.size, 1)


def _written(result: Instruction) -> float:
    if result.opcode in _UPDATING:
        return result.operands[_UPDATING[result.opcode]].bytes
    return result.bytes


def _flops(instruction: Instruction, elements: float) -> float:
    opcode, operands = instruction.opcode, instruction.operands
    if not instruction.floating or opcode in MOVING or opcode.startswith(COLLECTIVES):
        return 0
    if opcode == "dot":
        return 2 * elements * math.prod(operands[0].shape[i] for i in instruction.contracted)
    if is_product(instruction):
        # A library's product: its three arrays have b m k, b k n and b m n elements.
        sizes = operands[0].size * operands[1].size * math.prod(instruction.shape[-2:])
        return 2 * math.sqrt(sizes)
    if opcode in ("reduce", "reduce-window"):
        return operands[0].size * elements / max(instruction.size, 1)
    if opcode == "scatter":
        return operands[-1].size
    return 0 if opcode in ("custom-call", "sort") else elements
