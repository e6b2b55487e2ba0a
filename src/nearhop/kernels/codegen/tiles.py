"""The arithmetic of a dense product on the CPU: `out += left @ panel`, for one tile of `left`.

A tile has at most `DEPTH` columns, so one word marks the nonzeros of each of its rows. After ReLU
and dropout three in four are zero. Such a tile is worked one nonzero at a time, and a fuller one
in blocks of registers. Both add the same terms in the same order, so they give the same bits.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.function import Function, Int
from nearhop.kernels.codegen.registers import EACH_EDGE, Scope
from nearhop.kernels.codegen.simd import Simd

DEPTH = 64
PANEL_VECTORS = 8
"""The most registers across a panel: enough sums to hide an addition's latency."""
LINE = 64

_FLOAT = np.dtype(np.float32)
_BLOCK_ROWS = 6
_CYCLES_A_ROW = 24
"""What starting and ending a row of nonzeros costs; mostly, a branch that cannot be foreseen."""


@dataclass(frozen=True)
class Panel:
    """A function that multiplies a tile by `columns` columns of the right operand.

    Its arguments are the tile's `left`, `masks`, `rows`, `depth` and `nonzeros`; the corners of
    `right` and `out`; `fresh`, which is 1 if `out` counts as zeros; and `ahead`, the two addresses
    from which it prefetches, and which it advances.

    Attributes:
        row_step, depth_step: The bytes between the tile's rows, and between its columns.
        pitch: The bytes between rows of `right`, and of `out`.
        lines: How many cache lines to prefetch from each address, for each row.
    """

    processor: native.Processor
    columns: int
    row_step: int
    depth_step: int
    pitch: int
    lines: tuple[int, int]

    @property
    def name(self) -> str:
        return f"@panel.{self.columns}.{self.row_step}.{self.depth_step}.{self.pitch}"

    def function(self, attributes: str) -> Function:
        f = Function(
            f"internal void {self.name}(ptr %left, ptr %masks, i64 %rows, i64 %depth, "
            f"i64 %nonzeros, ptr %right, ptr %out, i1 %fresh, ptr %ahead) {attributes}"
        )
        _Emitter(self, f).run()
        return f


def spans(columns: int, lanes: int) -> list[tuple[int, int]]:
    """(first column, count) of each register across a row."""
    return [(start, min(lanes, columns - start)) for start in range(0, columns, lanes)]


def load(f: Function, machine: Simd, address: str, count: int) -> str:
    """A register of the `count` floats at `address`. Other lanes repeat those, or are 0."""
    pointer = machine.symbol(EACH_EDGE, _FLOAT)
    return Scope(f, {pointer: address})[machine.load(pointer, 0, count, _FLOAT)]


class _Emitter:
    def __init__(self, panel: Panel, f: Function) -> None:
        self.panel, self.f, self.machine = panel, f, Simd(panel.processor.lanes)
        self.kind, self.bytes = self.machine.type(_FLOAT), 4 * self.machine.lanes
        self.spans = spans(panel.columns, self.machine.lanes)
        self.rows, self.depth = Int(f, "%rows"), Int(f, "%depth")
        self.packed_pitch = len(self.spans) * self.bytes
        self.packed = f.slot(f"[{DEPTH * self.packed_pitch} x i8], align {LINE}")
        self.zeros = f.slot(f"[{self.packed_pitch} x i8], align {LINE}")

    def run(self) -> None:
        f, vectors = self.f, len(self.spans)
        for i in range(vectors):
            f.do(f"store {self.kind} zeroinitializer, ptr {f.offset(self.zeros, i * self.bytes)}")
        finite = self._pack()
        # In halves of a cycle: a processor does two multiplications, or two loads, in each.
        by_blocks = self.rows * self.depth * max(vectors, 2)
        by_nonzeros = Int(f, "%nonzeros") * max(vectors + 3, 8) + self.rows * (2 * _CYCLES_A_ROW)
        # Zero times an infinity is not zero.
        skips = (by_nonzeros < by_blocks) & finite
        with f.when(skips):
            self._by_nonzeros()
        with f.when(~skips):
            self._by_blocks()

    def _pack(self) -> Int:
        """Copy the panel to where its rows are adjacent, and tell whether it is all finite."""
        f, kind, lanes = self.f, self.kind, self.machine.lanes
        total = f.slot(kind)
        f.do(f"store {kind} zeroinitializer, ptr {total}")
        with f.count(0, lambda k: k < self.depth) as k:
            source = f.offset("%right", k * self.panel.pitch)
            target, values = f.offset(self.packed, k * self.packed_pitch), []
            for start, count in self.spans:
                values.append(load(f, self.machine, f.offset(source, 4 * start), count))
                f.do(f"store {kind} {values[-1]}, ptr {f.offset(target, 4 * start)}")
            running = values[0]
            for value in (*values[1:], f.let(f"load {kind}, ptr {total}")):
                running = f.let(f"fadd {kind} {running}, {value}")
            f.do(f"store {kind} {running}, ptr {total}")
        result = f.let(f"load {kind}, ptr {total}")
        difference = f.let(f"fsub {kind} {result}, {result}")
        bad = f.let(f"fcmp uno {kind} {difference}, zeroinitializer")
        return f.int(f"icmp eq i{lanes} {f.let(f'bitcast <{lanes} x i1> {bad} to i{lanes}')}, 0")

    def _by_nonzeros(self) -> None:
        f = self.f
        with f.count(0, lambda row: row < self.rows) as row:
            self._prefetch(1)
            mask = f.int(f"load i64, ptr {f.offset('%masks', row * 8)}")
            with (
                f.when(~(mask.equals(0) & ~Int(f, "%fresh"))),
                self._sums([row], self.spans) as add,
                f.count(mask, lambda left: ~left.equals(0), _without_lowest) as left,
            ):
                add(f.int(f"call i64 @llvm.cttz.i64(i64 {left}, i1 1)"))

    def _by_blocks(self) -> None:
        f, across = self.f, self.panel.processor.registers // 8
        with f.count(0, lambda top: top < self.rows, lambda top: top + _BLOCK_ROWS) as top:
            self._prefetch(_BLOCK_ROWS)
            # Past the end the last row is repeated, and stores the same sums again.
            rows = [(top + i).at_most(self.rows - 1) for i in range(_BLOCK_ROWS)]
            for first in range(0, len(self.spans), across):
                with (
                    self._sums(rows, self.spans[first : first + across]) as add,
                    f.count(0, lambda k: k < self.depth) as k,
                ):
                    add(k)

    @contextmanager
    def _sums(
        self, rows: list[Int], columns: list[tuple[int, int]]
    ) -> Iterator[Callable[[Int], None]]:
        """Hold these cells of `out` in registers, and give a function that adds term `k`."""
        f, kind, machine, panel = self.f, self.kind, self.machine, self.panel
        lefts = [f.offset("%left", row * panel.row_step) for row in rows]
        outs = [f.offset("%out", row * panel.pitch) for row in rows]
        slots = [[f.slot(kind) for _ in columns] for _ in rows]
        for out, across in zip(outs, slots, strict=True):
            old = f.let(f"select i1 %fresh, ptr {self.zeros}, ptr {out}")
            old = f.let(f"freeze ptr {old}")  # or LLVM would choose anew for each register
            for slot, (start, count) in zip(across, columns, strict=True):
                f.do(
                    f"store {kind} {load(f, machine, f.offset(old, 4 * start), count)}, ptr {slot}"
                )

        def add(k: Int) -> None:
            at = f.offset(self.packed, k * self.packed_pitch)
            rights = [f.let(f"load {kind}, ptr {f.offset(at, 4 * start)}") for start, _ in columns]
            name = f"llvm.fmuladd.v{machine.lanes}f32"
            for left, across in zip(lefts, slots, strict=True):
                factor = load(f, machine, f.offset(left, k * panel.depth_step), 1)
                for slot, right in zip(across, rights, strict=True):
                    terms = factor, right, f.let(f"load {kind}, ptr {slot}")
                    new = f.let(f"call {kind} @{name}({', '.join(f'{kind} {t}' for t in terms)})")
                    f.do(f"store {kind} {new}, ptr {slot}")

        yield add
        for out, across in zip(outs, slots, strict=True):
            for slot, (start, count) in zip(across, columns, strict=True):
                value = f.let(f"load {kind}, ptr {slot}")
                machine.store(f, f.offset(out, 4 * start), value, count, _FLOAT)

    def _prefetch(self, rows: int) -> None:
        f = self.f
        for stream, lines in enumerate(self.panel.lines):
            cursor = f.offset("%ahead", 8 * stream)
            address = f.let(f"load ptr, ptr {cursor}")
            for line in range(rows * lines):
                f.prefetch(f.offset(address, line * LINE), soon=False)
            f.do(f"store ptr {f.offset(address, rows * lines * LINE)}, ptr {cursor}")


def _without_lowest(mask: Int) -> Int:
    return mask.function.int(f"and i64 {mask}, {mask - 1}")
