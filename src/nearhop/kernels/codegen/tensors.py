"""One edge's arrays, held in registers.

A tensor says for each element which lane of which register holds it. Reshapes, slices, broadcasts
and the like only edit that map, with NumPy, while the kernel is being generated. Lanes move when
arithmetic needs its operands lined up, and often they are lined up already.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from nearhop.errors import UnsupportedError
from nearhop.kernels.codegen import composed, elementwise, indexing
from nearhop.kernels.codegen.registers import Machine, Reg
from nearhop.kernels.dataflow import Node, evaluate, trace, walk
from nearhop.kernels.moves import VIEWS

MAX_PRODUCT = 2**13
"""The most multiplications in one edge's matrix product. XLA is the faster on larger ones."""


@dataclass(frozen=True)
class Tensor:
    """Element i is in lane `at[i] % lanes` of `registers[at[i] // lanes]`."""

    machine: Machine
    registers: tuple[Reg, ...]
    at: np.ndarray

    @classmethod
    def packed(cls, machine: Machine, registers: Sequence[Reg], shape: Sequence[int]) -> "Tensor":
        """The tensor whose elements fill `registers` in order."""
        return cls(machine, tuple(registers), np.arange(np.prod(shape, dtype=int)).reshape(shape))

    def moved(self, move: Callable[..., Any], *args: Any) -> "Tensor":
        return Tensor(self.machine, self.registers, np.asarray(move(self.at, *args)))

    def pack(self) -> list[Reg]:
        """Registers that hold the elements in order. Spare lanes of the last hold anything."""
        lanes, flat = self.machine.lanes, self.at.ravel().tolist()
        packed = []
        for start in range(0, len(flat), lanes):
            sources = [(self.registers[i // lanes], i % lanes) for i in flat[start : start + lanes]]
            first = sources[0][0]
            in_place = all(
                reg is first and (lane == i or reg.uniform) for i, (reg, lane) in enumerate(sources)
            )
            packed.append(first if in_place else self.machine.permute(sources))
        return packed


def apply(rule: Callable[..., Reg], *args: Tensor) -> Tensor:
    """An element-wise `rule`, with NumPy's broadcasting."""
    shape = np.broadcast_shapes(*(arg.at.shape for arg in args))
    columns = [arg.moved(np.broadcast_to, shape).pack() for arg in args]
    return Tensor.packed(args[0].machine, list(map(rule, *columns)), shape)


def join(move: Callable[..., Any], tensors: Sequence[Tensor], *args: Any) -> Tensor:
    machine, registers, maps = tensors[0].machine, (), []
    for tensor in tensors:
        maps.append(tensor.at + machine.lanes * len(registers))
        registers += tensor.registers  # type: ignore[assignment]
    return Tensor(machine, registers, np.asarray(move(maps, *args)))


def fold(rule: Callable[[Reg, Reg], Reg], x: Tensor, axes: Sequence[int]) -> Tensor:
    """Reduce by halves, so that wide axes combine whole registers before any lanes move."""
    for axis in sorted(axes):
        while (size := x.at.shape[axis]) > 1:
            half = 1 << (size - 1).bit_length() - 1
            low, middle, high = (
                x.moved(np.take, np.arange(*span), axis)
                for span in ((size - half,), (size - half, half), (half, size))
            )
            x = join(np.concatenate, [apply(rule, low, high), middle], axis)
    return x.moved(np.squeeze, tuple(axes))


def constant(machine: Machine, value: np.ndarray) -> Tensor:
    flat = value.ravel()
    pieces = (flat[start : start + machine.lanes] for start in range(0, flat.size, machine.lanes))
    registers = [
        machine.constant(piece[0], value.dtype)
        if piece.tobytes() == piece[:1].tobytes() * len(piece)
        else machine.constants(piece)
        for piece in pieces
    ]
    return Tensor.packed(machine, registers, value.shape)


def _product(node: Node, left: Tensor, right: Tensor) -> Tensor:
    """`dot_general`: multiply with the larger operand's elements in place, then sum."""
    (left_sum, right_sum), (left_batch, right_batch) = node.params["dimension_numbers"]
    paired = dict(zip((*right_sum, *right_batch), (*left_sum, *left_batch), strict=True))
    names = [list(range(left.at.ndim)), [paired.get(i, -1 - i) for i in range(right.at.ndim)]]
    small, large = names if left.at.size < right.at.size else names[::-1]
    axes = [name for name in small if name not in large] + large

    def spread(at: np.ndarray, own: list[int]) -> np.ndarray:
        at = at.transpose([own.index(name) for name in axes if name in own])
        return np.expand_dims(at, tuple(i for i, name in enumerate(axes) if name not in own))

    def multiply(a: Reg, b: Reg) -> Reg:
        return elementwise.convert(a, node.dtype) * elementwise.convert(b, node.dtype)

    factors = left.moved(spread, names[0]), right.moved(spread, names[1])
    size = np.prod(np.broadcast_shapes(*(factor.at.shape for factor in factors)))
    if size > MAX_PRODUCT and size > 2 * max(node.size, min(left.at.size, right.at.size)):
        raise UnsupportedError(
            f"the primitive 'dot_general' takes {size} multiplications on each edge, and "
            f"generated code stops at {MAX_PRODUCT}"
        )
    total = fold(operator.add, apply(multiply, *factors), [axes.index(name) for name in left_sum])
    kept = [name for name in axes if name not in left_sum]
    free = [name for name in (*names[0], *names[1]) if name not in paired.values()]
    return total.moved(np.transpose, [kept.index(name) for name in (*left_batch, *free)])


def _cases(node: Node, indices: Tensor) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Places in the flat operand for the elements that move, and whether each goes to its place.

    Registers have no addresses, so indices that are not constants are tried at every value.
    """
    machine, windows = indices.machine, indexing.windows(node)
    clips = node.params["mode"] != jax.lax.GatherScatterMode.FILL_OR_DROP
    if not node.args[1].scopes:
        starts = _value_of(node.args[1]).take(windows.index).astype(int)
        fitted = np.clip(starts, 0, windows.last)
        fits = np.asarray(clips | (fitted == starts).all(-1))
        yield windows.base + fitted @ windows.strides, constant(machine, fits)
        return
    if (size := np.prod(windows.last + 1) * windows.base.size) > MAX_PRODUCT:
        raise UnsupportedError(
            f"the primitive {node.op!r} chooses among {size} values on each edge, and "
            f"generated code stops at {MAX_PRODUCT}"
        )
    for start in np.ndindex(*windows.last + 1):
        taken = constant(machine, np.ones((), bool))
        for i, (value, last) in enumerate(zip(start, windows.last, strict=True)):
            index = indices.moved(np.take, windows.index[..., i])
            matches = partial(_matches, value, clips and value == 0, clips and value == last)
            taken = apply(operator.and_, taken, apply(matches, index))
        places = windows.base + np.array(start, int) @ windows.strides
        yield places, taken.moved(np.broadcast_to, windows.base.shape)


def _value_of(node: Node) -> np.ndarray:
    """Compute a node that depends on no input, now."""
    with jax.core.eval_context():
        return np.asarray(jax.jit(lambda: evaluate([node], {})[0])())


def _matches(value: int, or_less: bool, or_more: bool, index: Reg) -> Reg:
    index = index if index.dtype.itemsize >= 4 else elementwise.convert(index, np.dtype(np.int32))
    return ((index >= value) | or_less) & ((index <= value) | or_more)


def _gather(node: Node, operand: Tensor, indices: Tensor) -> Tensor:
    result = constant(operand.machine, np.array(node.params["fill_value"] or 0, node.dtype))
    for places, taken in _cases(node, indices):
        result = apply(Reg.choose, taken, operand.moved(np.take, places), result)
    return result


def _scatter(node: Node, result: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    def put(maps: Sequence[np.ndarray], places: np.ndarray) -> np.ndarray:
        np.put(at := np.array(maps[0]), places, maps[1])
        return at

    for places, taken in _cases(node, indices):
        for some in indexing.rounds(places):
            old = result.moved(np.take, places.take(some))
            new = apply(_SCATTERS[node.op], old, updates.moved(np.take, some))
            new = apply(Reg.choose, taken.moved(np.take, some), new, old)
            result = join(put, [result, new], places.take(some))
    return result


def _view(at: np.ndarray, node: Node) -> np.ndarray:
    order = node.params["dimensions"] if node.op == "reshape" else None
    return at.transpose(order or range(at.ndim)).reshape(node.shape)


def _broadcast(at: np.ndarray, node: Node) -> np.ndarray:
    new = [i for i in range(len(node.shape)) if i not in node.params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(at, tuple(new)), node.shape)


def _slice(at: np.ndarray, node: Node) -> np.ndarray:
    starts, limits = node.params["start_indices"], node.params["limit_indices"]
    return at[tuple(map(slice, starts, limits, node.params["strides"] or [1] * at.ndim))]


def _split(at: np.ndarray, node: Node) -> np.ndarray:
    return np.split(at, np.cumsum(node.params["sizes"]), node.params["axis"])[node.result]


def _pad(maps: Sequence[np.ndarray], node: Node) -> np.ndarray:
    at, filler = maps
    for axis, (low, _, interior) in enumerate(node.params["padding_config"]):
        source, gap = np.divmod(np.arange(node.shape[axis]) - low, interior + 1)
        inside = (gap == 0) & (source >= 0) & (source < at.shape[axis])
        at = np.insert(at, at.shape[axis], filler, axis).take(np.where(inside, source, -1), axis)
    return at


_MOVES: dict[str, Callable[[np.ndarray, Node], Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "split": _split,
    **dict.fromkeys(VIEWS, _view),
    "transpose": lambda at, node: at.transpose(node.params["permutation"]),
    "rev": lambda at, node: np.flip(at, node.params["dimensions"]),
    "tile": lambda at, node: np.tile(at, node.params["reps"]),
    "unstack": lambda at, node: at.take(node.result, node.params["axis"]),
}
_JOINS: dict[str, Callable[[Sequence[np.ndarray], Node], Any]] = {
    "concatenate": lambda maps, node: np.concatenate(maps, node.params["dimension"]),
    "stack": lambda maps, node: np.stack(maps, node.params["axis"]),
    "pad": _pad,
    "optimization_barrier": lambda maps, node: maps[node.result],
}
_FOLDS: dict[str, Callable[[Reg, Reg], Reg]] = {
    "reduce_sum": operator.add,
    "reduce_prod": operator.mul,
    "reduce_max": elementwise.maximum,
    "reduce_min": elementwise.minimum,
    "reduce_and": operator.and_,
    "reduce_or": operator.or_,
    "reduce_xor": operator.xor,
}
_SCATTERS: dict[str, Callable[[Reg, Reg], Reg]] = {
    "scatter": lambda old, new: new,
    "scatter-add": operator.add,
    "scatter-sub": operator.sub,
    "scatter-mul": operator.mul,
}


def lower(machine: Machine, outputs: Sequence[Node], known: dict[Node, Tensor]) -> list[Tensor]:
    """The tensors of `outputs`, given those of the inputs."""
    tensors, nodes = dict(known), walk(outputs, known.__contains__)
    for node in nodes:
        _check(node)
    for node in nodes:
        if node not in tensors:
            tensors[node] = _lower(machine, node, [tensors[arg] for arg in node.args])
    return [tensors[node] for node in outputs]


def _applies_a_function(node: Node) -> bool:
    """`x.at[i].apply(f)` is a plain "scatter" too."""
    return node.op == "scatter" and node.params["update_jaxpr"] is not None


def _check(node: Node) -> None:
    plain = isinstance(node.dtype, np.dtype) and node.dtype.kind in "biuf"
    if not plain or (node.dtype.kind == "f" and node.dtype.itemsize < 4):
        raise UnsupportedError(f"{node.op!r} has no generated code for the type {node.dtype}")


def _lower(machine: Machine, node: Node, args: list[Tensor]) -> Tensor:
    if rule := elementwise.rule_for(node):
        return apply(rule, *args)
    if node.op in _MOVES:
        return args[0].moved(_MOVES[node.op], node)
    if node.op in _JOINS:
        return join(_JOINS[node.op], args, node)
    if node.op in _FOLDS and args[0].at.size:
        return fold(_FOLDS[node.op], args[0], node.params["axes"])
    if node.op == "dot_general" and args[0].at.size and args[1].at.size:
        return _product(node, *args)
    if node.op in ("reduce_sum", "dot_general", "empty", "empty2"):  # of no elements
        return constant(machine, np.zeros(node.shape, node.dtype))
    if node.op == "gather" and args[0].at.size:
        return _gather(node, *args)
    if node.op in _SCATTERS and args[0].at.size and not _applies_a_function(node):
        return _scatter(node, *args)
    if node.op in composed.RULES:
        simpler = trace(partial(composed.RULES[node.op], node), *node.args)
        return lower(machine, [simpler], dict(zip(node.args, args, strict=True)))[0]
    if node.op == "constant":
        return constant(machine, node.params["value"])
    if node.op == "iota":
        return constant(machine, np.indices(node.shape, node.dtype)[node.params["dimension"]])
    if not node.scopes:
        return constant(machine, _value_of(node))
    raise UnsupportedError(f"the primitive {node.op!r} has no generated code")
