"""The loops around a tile's body: over a task's rows, and over a row's edges.

A row's state stays in registers from its first edge to its last. A row that two or more tasks
share leaves its pieces in a scratch buffer, and `merge_pieces` joins them in a fixed order.

Every index read from a layout is clamped to the size of the buffer that it indexes, so that no
contents of a layout can take a kernel out of bounds.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate

from nearhop.kernels.codegen.body import TASK, Body, Buffer, State, Store, Tile
from nearhop.kernels.codegen.function import Function, Int, Operand
from nearhop.kernels.codegen.registers import EACH_ROW, ONCE, Reg, Scope
from nearhop.kernels.dataflow import EDGE, SHARED
from nearhop.kernels.layout import PADDING
from nearhop.kernels.spec import NEIGHBOUR, ROW, Sweep

_NEGATIVE = 2**31
_ALIGNMENT = 16


@dataclass(frozen=True)
class Array:
    """A buffer at run time: its address, and the length of its first axis (never 0)."""

    data: str
    rows: Int


@dataclass(frozen=True)
class Arrays:
    """The arrays of a `Layout`, the loop table, the scratch buffer, and the body's buffers."""

    order: Array
    offsets: Array
    neighbours: Array
    edges: Array
    cuts: Array
    loops: Array
    scratch: Array
    buffers: dict[Buffer, Array]


def scratch_bytes(body: Body, tile: Tile) -> int:
    """The room that a task needs for the pieces of its first row and of its last."""
    return 2 * sum(map(_room, tile.states))


def _room(state: State) -> int:
    return -(-state.count * state.now.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


class TileLoops:
    """Emits, into `function`, one task of one tile. Its scratch space starts at `scratch`."""

    def __init__(
        self,
        function: Function,
        sweep: Sweep,
        body: Body,
        tile: Tile,
        arrays: Arrays,
        task: Int,
        scratch: Callable[[Int], str],
    ) -> None:
        self.f, self.sweep, self.body, self.tile = function, sweep, body, tile
        self.arrays, self.task, self.scratch = arrays, task, scratch
        self.rows = arrays.order.rows
        self.first_row, self.first_slot = self._cut(task)
        self.last_row, self.last_slot = self._cut(task + 1)
        self.slots = [function.slot(body.machine.type(state.now.dtype)) for state in tile.states]

    def sweep_rows(self, look_ahead: Callable[[str, Int], None] = lambda *_: None) -> None:
        """The task itself. To prefetch, `look_ahead` gets (ROW, position) and (EDGE, slot)."""
        f, tile = self.f, self.tile
        roots = [*(state.after_edge for state in tile.states), *(s.value for s in tile.on_edge)]
        outer = Scope(f, self._pointers({SHARED: 0}))
        outer.compute(roots, ONCE)
        with f.count(self.first_row, lambda position: position < self.last_row + 1) as position:
            row, start = self._row(position), self._offset(position)
            look_ahead(ROW, position)
            ends_here = position < self.last_row
            in_row = outer.inner(self._pointers({ROW: row}))
            in_row.compute(roots, EACH_ROW)
            self._set_state(in_row, (state.first for state in tile.states))
            stop = self._offset((position + 1).at_most(self.rows)).at_most(self.last_slot)
            end = stop
            if self.sweep.loops:  # the added edge comes last, in the task where its row ends
                entry = row.at_most(self.arrays.loops.rows - 1) * 2
                added = [f.read_index(self.arrays.loops.data, entry + i) for i in range(2)]
                end = stop + (ends_here & (added[0] < _NEGATIVE)).choose(1, 0)
            with f.count(start.at_least(self.first_slot), lambda slot: slot < end) as slot:
                look_ahead(EDGE, slot)
                neighbour = f.read_index(self.arrays.neighbours.data, slot)
                edge = f.read_index(self.arrays.edges.data, slot)
                wanted = slot.equals(slot)
                if self.sweep.loops:
                    own = slot < stop
                    wanted = ~(own & neighbour.equals(added[0])) if self.sweep.drop else wanted
                    neighbour, edge = own.choose(neighbour, added[0]), own.choose(edge, added[1])
                with f.when(wanted):
                    at = {NEIGHBOUR: neighbour, EDGE: edge, TASK: self.task}
                    on_edge = in_row.inner(self._pointers(at) | self._state())
                    self._store(on_edge, tile.on_edge)
                    self._set_state(on_edge, (state.after_edge for state in tile.states))
            whole = ends_here & ~(start < self.first_slot)
            with f.when(whole):
                self._store(in_row.inner(self._state()), tile.on_row)
            with f.when(~whole):
                self._write_piece(ends_here.choose(0, 1))

    def bundle_pieces(self, bundle: int) -> None:
        """In the last task of each `bundle`, join to its second piece the others' of that row.

        This shortens the chain of a hub's pieces that `merge_pieces` walks.
        """
        with self.f.when((self.task % bundle).equals(bundle - 1)):
            self._join(1, self.last_row, self.task - (bundle - 1), lambda task: task - 1)
            self._write_piece(1)

    def merge_pieces(self, bundle: int = 1) -> None:
        """Finish the task's first row if it began in an earlier task.

        All tasks must have run, and then `bundle_pieces` too if `bundle` is more than 1.
        """

        def before(task: Int) -> Int:
            return task - (task % bundle).equals(bundle - 1).choose(bundle, 1)

        begun = self._offset(self.first_row) < self.first_slot
        with self.f.when(begun & (self.first_row < self.last_row)):
            self._join(0, self.first_row, 0, before)
            at_row = self._pointers({ROW: self._row(self.first_row)})
            self._store(Scope(self.f, at_row | self._state()), self.tile.on_row)

    def _join(
        self, which: int, position: Int, earliest: Operand, before: Callable[[Int], Int]
    ) -> None:
        """Make the state this task's piece `which`, merged with earlier ones of the same row."""
        f, states, machine = self.f, self.tile.states, self.body.machine

        def read(task: Int, which: int) -> list[str]:
            pointer = machine.symbol(ONCE)
            return [
                Scope(f, {pointer: address})[machine.load(pointer, 0, state.count, state.now.dtype)]
                for state, address in zip(states, self._piece(task, which), strict=True)
            ]

        def ends_in_the_row(task: Int) -> Int:
            return (task < self.task) & ~(task < earliest) & self._cut(task + 1)[0].equals(position)

        now = [state.now for state in states]
        self._set_state(Scope(f, dict(zip(now, read(self.task, which), strict=True))), now)
        with f.count(self.task - 1, ends_in_the_row, before) as earlier:
            others = dict(zip((state.other for state in states), read(earlier, 1), strict=True))
            self._set_state(Scope(f, self._state() | others), (s.merged for s in states))

    def _cut(self, index: Int) -> tuple[Int, Int]:
        position, slot = (self.f.read_index(self.arrays.cuts.data, index * 2 + i) for i in range(2))
        return position.at_most(self.rows), slot.at_most(self.arrays.neighbours.rows - PADDING)

    def _row(self, position: Int) -> Int:
        return self.f.read_index(self.arrays.order.data, position.at_most(self.rows - 1))

    def _offset(self, position: Int) -> Int:
        return self.f.read_index(self.arrays.offsets.data, position)

    def _pointers(self, rows: Mapping[str, Operand]) -> dict[Reg, str]:
        """For each buffer of the given scopes, the address of the given row."""
        pointers = {}
        for buffer, array in self.arrays.buffers.items():
            if isinstance(row := rows.get(buffer.scope), Int):
                row = row.at_most(array.rows - 1)
                pointers[buffer.pointer] = self.f.offset(array.data, row * buffer.row_bytes)
            elif row is not None:
                pointers[buffer.pointer] = array.data
        return pointers

    def _state(self) -> dict[Reg, str]:
        return {
            state.now: self.f.let(f"load {self.body.machine.type(state.now.dtype)}, ptr {slot}")
            for state, slot in zip(self.tile.states, self.slots, strict=True)
        }

    def _set_state(self, scope: Scope, values: Iterable[Reg]) -> None:
        for value, slot in zip(values, self.slots, strict=True):
            self.f.do(f"store {self.body.machine.type(value.dtype)} {scope[value]}, ptr {slot}")

    def _store(self, scope: Scope, stores: list[Store]) -> None:
        for store in stores:
            value, dtype = scope[store.value], store.value.dtype
            address = self.f.offset(scope[store.buffer.pointer], store.start * dtype.itemsize)
            self.body.machine.store(self.f, address, value, store.count, dtype)

    def _write_piece(self, which: Operand) -> None:
        values = self._state()
        for state, address in zip(self.tile.states, self._piece(self.task, which), strict=True):
            self.body.machine.store(
                self.f, address, values[state.now], state.count, state.now.dtype
            )

    def _piece(self, task: Int, which: Operand) -> list[str]:
        """The address of each state register in a task's first or second piece."""
        *starts, size = accumulate(map(_room, self.tile.states), initial=0)
        base = self.f.offset(self.scratch(task), which * size)
        return [self.f.offset(base, start) for start in starts]
