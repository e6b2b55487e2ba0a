"""What a sweep does on one edge and at the end of one row, as registers. No loops are here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import UnsupportedError
from nearhop.kernels.codegen import tensors
from nearhop.kernels.codegen.elementwise import convert
from nearhop.kernels.codegen.registers import BOOL, EACH_EDGE, EACH_ROW, ONCE, Machine, Reg
from nearhop.kernels.codegen.tensors import Tensor
from nearhop.kernels.dataflow import EDGE, SHARED, Node, new_input, trace, walk
from nearhop.kernels.reducers import fold_pair
from nearhop.kernels.spec import NEIGHBOUR, ROW, Sweep

TASK = "task"
"""The scope of a sum over all edges: each task has a row of its own, and they are added later."""
_LEVELS = {SHARED: ONCE, ROW: EACH_ROW, NEIGHBOUR: EACH_EDGE, EDGE: EACH_EDGE, TASK: EACH_EDGE}
_BFLOAT16 = np.dtype(jnp.bfloat16)


@dataclass(frozen=True, eq=False)
class Buffer:
    """An operand or a result. `pointer` stands for the row that `scope` selects."""

    scope: str
    pointer: Reg
    size: int
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    start: int
    count: int
    value: Reg


@dataclass(frozen=True)
class State:
    """One register of a row's state: at first, after an edge, and merged with `other`.

    Only the first `count` lanes matter.
    """

    now: Reg
    other: Reg
    first: Reg
    after_edge: Reg
    merged: Reg
    count: int


@dataclass(frozen=True)
class Tile:
    """Some columns of the results, and all that they need. Each tile is a loop of its own.

    Attributes:
        touched: For each buffer that it reads or writes, the range of bytes in a row.
    """

    states: list[State]
    on_edge: list[Store]
    on_row: list[Store]
    touched: dict[Buffer, range]
    cost: int


class Body:
    """A sweep's arithmetic for operands stored as `dtypes`."""

    def __init__(self, machine: Machine, sweep: Sweep, dtypes: Sequence[np.dtype]) -> None:
        self.machine, self._loads = machine, dict[Reg, tuple[Buffer, int, int]]()
        inputs, (reduced, mapped, summed) = sweep.flow.inputs, sweep.outputs
        self.operands = [
            self._buffer(node.params["scope"], node, dtype)
            for node, dtype in zip(inputs, dtypes, strict=True)
        ]
        known = {n: self._load(b, n) for n, b in zip(inputs, self.operands, strict=True)}

        reducer = sweep.reducer
        lifted = trace(reducer.lift, reduced)
        now, other = (jax.tree.map(lambda node: new_input(ROW, node), lifted) for _ in range(2))
        for node in jax.tree.leaves((now, other)):
            symbols = [machine.symbol(EACH_EDGE, node.dtype) for _ in self._spans(node.size)]
            known[node] = Tensor.packed(machine, symbols, node.shape)

        def steps(now: Any, other: Any, lifted: Any) -> Any:
            merged = (reducer.merge(fold_pair(now, new)) for new in (lifted, other))
            return reducer.init(now), *merged, sweep.finish(now)

        *changes, finished = trace(steps, now, other, lifted)
        groups = [*map(jax.tree.leaves, (now, other, *changes)), finished, mapped, summed]
        lowered = iter(tensors.lower(machine, [node for nodes in groups for node in nodes], known))
        *states, rows, edges, sums = ([next(lowered) for _ in nodes] for nodes in groups)
        columns = ([reg for tensor in group for reg in tensor.pack()] for group in states)
        counts = [count for node in groups[0] for _, count in self._spans(node.size)]
        self._states = {state.now: state for state in map(State, *columns, counts)}

        self.results: list[Buffer] = []
        self._stores: list[Store] = []
        for scope, nodes, values in (
            (ROW, finished, rows),
            (EDGE, mapped, edges),
            (TASK, summed, sums),
        ):
            for node, value in zip(nodes, values, strict=True):
                self._add_result(scope, node, value)

    def tiles(self, registers: int) -> list[Tile]:
        """Split the results' columns so that a tile has about `registers` registers of each.

        Tiles that would mostly repeat each other's work are not split.
        """
        whole = self._tile(self._stores)
        lanes = self.machine.lanes
        widest = max((len(self._spans(b.size)) for b in self.results if b.scope == ROW), default=0)
        count = -(-widest // registers)
        if count < 2:
            return [whole]
        groups: list[list[Store]] = [[] for _ in range(count)]
        for store in self._stores:
            groups[store.start // lanes * count // -(-store.buffer.size // lanes)].append(store)
        tiles = list(map(self._tile, groups))
        return tiles if sum(tile.cost for tile in tiles) < 1.5 * whole.cost else [whole]

    def _tile(self, stores: list[Store]) -> Tile:
        on_edge = [store for store in stores if store.buffer.scope != ROW]
        on_row = [store for store in stores if store.buffer.scope == ROW]
        seen: dict[Reg, None] = {}
        roots = [store.value for store in stores]
        while roots:
            new = [reg for reg in walk(roots, seen.__contains__) if reg not in seen]
            seen.update(dict.fromkeys(new))
            roots = [self._states[reg].after_edge for reg in new if reg in self._states]
        spans = [self._loads[reg] for reg in seen if reg in self._loads]
        for store in stores:
            size = store.value.dtype.itemsize
            spans.append((store.buffer, store.start * size, (store.start + store.count) * size))
        touched: dict[Buffer, range] = {}
        for buffer, start, stop in spans:
            old = touched.get(buffer, range(start, stop))
            touched[buffer] = range(min(start, old.start), max(stop, old.stop))
        states = [state for reg, state in self._states.items() if reg in seen]
        return Tile(states, on_edge, on_row, touched, sum(reg.level == EACH_EDGE for reg in seen))

    def _spans(self, size: int) -> list[tuple[int, int]]:
        lanes = self.machine.lanes
        return [(start, min(lanes, size - start)) for start in range(0, size, lanes)]

    def _buffer(self, scope: str, node: Node, dtype: Any) -> Buffer:
        if not isinstance(dtype, np.dtype) or not (dtype.kind in "biuf" or dtype == _BFLOAT16):
            raise UnsupportedError(f"there is no generated code for values of type {dtype}")
        return Buffer(scope, self.machine.symbol(_LEVELS[scope]), node.size, dtype)

    def _load(self, buffer: Buffer, node: Node) -> Tensor:
        stored = np.dtype({BOOL: np.uint8, _BFLOAT16: np.uint16}.get(buffer.dtype, buffer.dtype))
        registers = []
        for start, count in self._spans(buffer.size):
            reg = self.machine.load(buffer.pointer, start, count, stored)
            self._loads[reg] = buffer, start * stored.itemsize, (start + count) * stored.itemsize
            if buffer.dtype == _BFLOAT16:  # the upper half of a float32
                reg = (convert(reg, np.dtype(np.uint32)) << 16).cast("bitcast", np.float32)
            registers.append(convert(reg, node.dtype))
        return Tensor.packed(self.machine, registers, node.shape)

    def _add_result(self, scope: str, node: Node, value: Tensor) -> None:
        buffer = self._buffer(scope, node, node.dtype)
        self.results.append(buffer)
        if scope == TASK:
            value = tensors.apply(Reg.__add__, self._load(buffer, node), value)
        for (start, count), reg in zip(self._spans(node.size), value.pack(), strict=True):
            stored = convert(reg, np.dtype(np.uint8)) if reg.dtype == BOOL else reg
            self._stores.append(Store(buffer, start, count, stored))
