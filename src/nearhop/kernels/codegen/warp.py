"""A GPU's registers: a group of a warp's threads, each holding a few neighbouring numbers.

Lane i is number `i % vector` of thread `i // vector`, so a group's loads are coalesced. All of a
group's threads take the same branches, apart from those around a store. The groups of one warp
need not, so a shuffle names only its own group.
"""

import math
from collections.abc import Sequence

import numpy as np

from nearhop.kernels.codegen import intrinsics
from nearhop.kernels.codegen.function import Function, Int
from nearhop.kernels.codegen.intrinsics import WARP
from nearhop.kernels.codegen.registers import BOOL, Machine, Reg, literal, scalar_type
from nearhop.kernels.spec import Sweep

_WIDEST_ACCESS = 16
_I32, _I64, _POINTER = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint8)
_RANK, _MEMBERS = "%rank", "%members"


def warp_for(sweep: Sweep) -> "Warp":
    """The widest accesses that the rows' alignment allows, and the fewest threads to hold a row."""
    flow = sweep.flow
    rows = [*flow.inputs, *flow.outputs]
    widest, widest_row = (max(1, *(node.size for node in nodes)) for nodes in (flow.nodes, rows))
    vector = 2 if any(node.dtype.itemsize > 4 for node in rows) else 4
    while any(node.size % vector and node.size >= min(widest_row, vector * WARP) for node in rows):
        vector //= 2
    threads = min(WARP, 1 << (-(-widest // vector) - 1).bit_length())
    # The backward pass must find a maximum's ties again, with a different number of lanes.
    exact = sweep.reducer.compares or any(node.op == "optimization_barrier" for node in flow.nodes)
    return Warp(threads, vector, fuses=not exact)


class Warp(Machine):
    """`threads` threads of `vector` numbers each. A kernel must begin with `enter`.

    Buffers must start at multiples of 16 bytes, and a row of more than one register must have a
    multiple of `vector` numbers. A register's count of numbers then tells how it is aligned.
    """

    def __init__(self, threads: int, vector: int, fuses: bool) -> None:
        super().__init__()
        self.threads, self.vector, self.lanes, self.fuses = threads, vector, threads * vector, fuses
        self._tables: dict[str, str] = {}
        self._rank = self.op(_RANK, _I64, uniform=False)

    def enter(self, f: Function) -> None:
        """Name this thread's place in its group, and the group's threads."""
        lane = intrinsics.thread(f) % WARP
        f.do(f"{_RANK} = urem i64 {lane}, {self.threads}")
        members = f.let(f"shl i64 {2**self.threads - 1}, {lane // self.threads * self.threads}")
        f.do(f"{_MEMBERS} = trunc i64 {members} to i32")

    def tables(self) -> str:
        """The module's constants, which registers made so far may read."""
        return "\n".join(f"{name} = {table}" for table, name in self._tables.items())

    def constants(self, values: np.ndarray) -> Reg:
        if values.dtype == BOOL:
            return ~self.constants(values.astype(np.uint8)).equals(0)
        return self.load(self._table(np.resize(values, self.lanes)), 0, self.lanes, values.dtype)

    def load(self, pointer: Reg, start: int, count: int, dtype: np.dtype) -> Reg:
        size, kind, align = self._access(count, dtype)
        numbers = []
        for first in range(0, min(self.vector, count), size):
            # A thread beyond the end reads the last numbers again, which needs no branch.
            index = self._scalar(f"mul i64 {{0}}, {self.vector}", _I64, self._rank)
            index = self._scalar(f"add i64 {{0}}, {first}", _I64, index)
            index = self._scalar(self._at_most(count - size), _I64, index)
            index = self._scalar(f"add i64 {{0}}, {start}", _I64, index)
            loaded = self._read(pointer, index, dtype, f"{kind}, ptr {{0}}, align {align}")
            code = f"extractelement {kind} {{0}}, i32 "
            numbers += [self._scalar(f"{code}{i}", dtype, loaded) for i in range(size)]
        return self._register(numbers, uniform=count == 1)

    def store(
        self, function: Function, address: str, value: str, count: int, dtype: np.dtype
    ) -> None:
        size, kind, align = self._access(count, dtype)
        whole = self.type(dtype)
        for first in range(0, min(self.vector, count), size):
            index = Int(function, _RANK) * self.vector + first
            with function.when(self._within(index, count)):
                picked = ", ".join(f"i32 {first + i}" for i in range(size))
                part = function.let(
                    f"shufflevector {whole} {value}, {whole} poison, <{size} x i32> <{picked}>"
                )
                place = function.offset(address, index * dtype.itemsize)
                function.do(f"store {kind} {part}, ptr {place}, align {align}")

    def permute(self, sources: Sequence[tuple[Reg, int]]) -> Reg:
        uniform = len(set(sources)) == 1
        if uniform:
            sources = [sources[0]] * self.lanes
        numbers = [
            self._gather(sources[i :: self.vector]) for i in range(min(self.vector, len(sources)))
        ]
        return self._register(numbers, uniform)

    def _gather(self, sources: Sequence[tuple[Reg, int]]) -> Reg:
        """One number for each thread, the first threads' being the given (register, lane) pairs."""
        readers: dict[Reg, dict[int, int]] = {}
        for thread, (reg, lane) in enumerate(sources):
            source, i = (thread, 0) if reg.uniform else divmod(lane, self.vector)
            code = f"extractelement {self.type(reg.dtype)} {{0}}, i32 {i}"
            readers.setdefault(self._scalar(code, reg.dtype, reg), {})[thread] = source
        (result, _), *others = ((self._move(n, moves), moves) for n, moves in readers.items())
        kind = scalar_type(result.dtype)
        for number, moves in others:
            code = f"select i1 {{0}}, {kind} {{1}}, {kind} {{2}}"
            result = self._scalar(code, result.dtype, self._is_one_of(moves), number, result)
        return result

    def _move(self, number: Reg, moves: dict[int, int]) -> Reg:
        """In each thread that is a key of `moves`, the `number` of the thread that is its value."""
        if all(thread == source for thread, source in moves.items()):
            return number
        some = next(iter(moves.values()))
        table = np.array([moves.get(thread, some) for thread in range(self.threads)], _I32)
        if (table == some).all():
            source = self._scalar(str(some), _I32)
        else:
            source = self._read(self._table(table), self._rank, _I32, "i32, ptr {0}, align 4")

        # A shuffle moves 32 bits.
        kind, bits = (
            scalar_type(number.dtype),
            1 if number.dtype == BOOL else 8 * number.dtype.itemsize,
        )
        words = f"<{-(-bits // 32)} x i32>"
        casts = [("bitcast", "bitcast", kind, f"i{bits}")]
        casts += [("zext", "trunc", f"i{bits}", "i32")] if bits < 32 else []
        casts += [("bitcast", "bitcast", casts[-1][-1], words)]
        for there, _, old, new in casts:
            number = self._scalar(f"{there} {old} {{0}} to {new}", number.dtype, number)
        for i in range(-(-bits // 32)):
            word = self._scalar(f"extractelement {words} {{0}}, i32 {i}", _I32, number)
            code = intrinsics.shuffle(_MEMBERS, "{0}", "{1}", self.threads)
            word = self._scalar(code, _I32, word, source)
            code = f"insertelement {words} {{0}}, i32 {{1}}, i32 {i}"
            number = self._scalar(code, number.dtype, number, word)
        for _, back, old, new in reversed(casts):
            number = self._scalar(f"{back} {new} {{0}} to {old}", number.dtype, number)
        return number

    def _is_one_of(self, threads: dict[int, int]) -> Reg:
        bits = self._scalar(f"lshr i64 {sum(1 << t for t in threads)}, {{0}}", _I64, self._rank)
        return self._scalar("trunc i64 {0} to i1", BOOL, bits)

    def _access(self, count: int, dtype: np.dtype) -> tuple[int, str, int]:
        """How many of `count` numbers one access moves, their type, and their alignment."""
        size = math.gcd(count, self.vector)
        return size, f"<{size} x {scalar_type(dtype)}>", min(size * dtype.itemsize, _WIDEST_ACCESS)

    def _at_most(self, limit: int) -> str:
        return f"call i64 @llvm.umin.i64(i64 {{0}}, i64 {limit})"

    def _within(self, index: Int, count: int) -> Int:
        return index < count

    def _scalar(self, code: str, dtype: np.dtype, *args: Reg) -> Reg:
        """An instruction whose result is not a whole register."""
        return self.op(code, dtype, *args, uniform=False)

    def _read(self, pointer: Reg, index: Reg, dtype: np.dtype, what: str) -> Reg:
        code = f"getelementptr {scalar_type(dtype)}, ptr {{0}}, i64 {{1}}"
        return self._scalar(f"load {what}", dtype, self._scalar(code, _POINTER, pointer, index))

    def _register(self, numbers: Sequence[Reg], uniform: bool) -> Reg:
        """Each thread's `numbers`, repeated to fill its part of a register."""
        dtype = numbers[0].dtype
        result = self.constant(0, dtype)
        for i in range(self.vector):
            code = f"insertelement {self.type(dtype)} {{0}}, {scalar_type(dtype)} {{1}}, i32 {i}"
            result = self.op(code, dtype, result, numbers[i % len(numbers)], uniform=uniform)
        return result

    def _table(self, values: np.ndarray) -> Reg:
        kind, listed = scalar_type(values.dtype), ", ".join(map(literal, values))
        table = f"internal constant [{len(values)} x {kind}] [{listed}], align {_WIDEST_ACCESS}"
        return self._scalar(self._tables.setdefault(table, f"@table{len(self._tables)}"), _POINTER)
