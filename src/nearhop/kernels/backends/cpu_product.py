"""The two products of a layer on the CPU, in float32: `a @ b` for a tall `a`, and `a.T @ b`.

Both are cut into the tiles of `codegen.tiles`, which skip the zeros of the left operand. Tasks
depend on the shapes alone, so the thread count changes no bit.
"""

from collections.abc import Iterator
from functools import lru_cache

import jax
import numpy as np

from nearhop.kernels.backends import ffi, pages, threads
from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.function import Function, Int, module
from nearhop.kernels.codegen.loops import Array
from nearhop.kernels.codegen.simd import Simd
from nearhop.kernels.codegen.tiles import DEPTH, LINE, PANEL_VECTORS, Panel, load, spans
from nearhop.kernels.cost import product_cost

_FLOAT = np.dtype(np.float32)
_TILE_ROWS, _TILE_COLUMNS = 96, 256
"""How much of `a` a tile takes, in `a @ b` and in `a.T @ b`."""
_TASK_ROWS, _MAX_TASKS, _MAX_PARTIAL_SUMS = 512, 64, 2**20
_SAMPLED_ROWS = 32
_MAX_LINES = 4


def is_wide(b: jax.Array) -> bool:
    """Whether `a @ b` has more than a register of columns. If not, marking zeros saves nothing."""
    return b.shape[1] > native.host().lanes


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    result = jax.ShapeDtypeStruct((len(a), b.shape[1]), _FLOAT)
    return _call(generate(*b.shape, native.host()), a, b, [result])


def transposed_product(a: jax.Array, b: jax.Array) -> jax.Array:
    """Each task sums a range of rows into a matrix of its own, and those are added in order."""
    shape = a.shape[1], b.shape[1]
    most = min(_MAX_TASKS, max(8, _MAX_PARTIAL_SUMS // (shape[0] * shape[1])))
    tasks = int(np.clip(len(a) // _TASK_ROWS, 1, most))
    results = [jax.ShapeDtypeStruct(s, _FLOAT) for s in (shape, (tasks, *shape))]
    results.append(jax.ShapeDtypeStruct((1,), np.bool_))
    return _call(generate_transposed(*shape, native.host()), a, b, results)


def _call(ir: str, a: jax.Array, b: jax.Array, results: list[jax.ShapeDtypeStruct]) -> jax.Array:
    target = ffi.register(ir, native.host(), "cpu")
    with product_cost(a, b, results[0]).scope():
        return jax.ffi.ffi_call(target, results)(a, b)[0]


@lru_cache(256)
def generate(inner: int, width: int, processor: native.Processor) -> str:
    """The LLVM module for `a @ b`, where `b` is `inner` by `width` and `a` has any rows."""
    f = Function(f"internal void @task(ptr %frame, i64 %task) {threads.ATTRIBUTES}")
    a, b = (ffi.array(f, "%frame", "args", i) for i in range(2))
    top = Int(f, "%task") * _TILE_ROWS
    rows = (a.rows - top).at_most(_TILE_ROWS)
    left = f.offset(a.data, top * (4 * inner))
    out = f.offset(ffi.array(f, "%frame", "rets", 0).data, top * (4 * width))
    tiles = _Tiles(f, processor, width, (4 * inner, 4), (inner, width), -(-inner // DEPTH))
    tiles.fetch(f.offset(left, _TILE_ROWS * 4 * inner), f.offset(out, _TILE_ROWS * 4 * width))
    for first, depth in _steps(f, inner, DEPTH):
        tile = f.offset(left, first * 4)
        with f.count(0, lambda row: row < rows) as row:
            tiles.mark_row(row, f.offset(tile, row * (4 * inner)), depth)
        right = f.offset(b.data, first * (4 * width))
        tiles.multiply(tile, rows, Int(f, str(depth)), right, out, first.equals(0))

    main = Function("internal void @main(ptr %frame)")
    result = ffi.array(main, "%frame", "rets", 0)
    pages.ask_for_huge(main, result, 4 * width)
    tasks = (result.rows + (_TILE_ROWS - 1)) // _TILE_ROWS
    main.do(f"call void @in_parallel(ptr %frame, i64 {tasks}, i64 {tasks})")
    return module(ffi.handler(), threads.RUNTIME, pages.DECLARATION, f, main, *tiles.functions())


@lru_cache(256)
def generate_transposed(height: int, width: int, processor: native.Processor) -> str:
    """The LLVM module for `a.T @ b`, with `height` and `width` columns and any number of rows.

    Only the left operand's zeros are skipped. So if a sample of rows says that `b.T @ a` is less
    work, that is computed, and turned round at the end.
    """
    f = Function(f"internal void @task(ptr %frame, i64 %task) {threads.ATTRIBUTES}")
    a, b = (ffi.array(f, "%frame", "args", i) for i in range(2))
    partial, flag = (ffi.array(f, "%frame", "rets", i) for i in (1, 2))
    task, turned = Int(f, "%task"), f.int(f"load i1, ptr {flag.data}")
    rows = task * a.rows // partial.rows, (task + 1) * a.rows // partial.rows
    out, functions = f.offset(partial.data, task * (4 * height * width)), dict[str, None]()
    for chosen, operands in ((~turned, (a, height, b, width)), (turned, (b, width, a, height))):
        with f.when(chosen):
            functions |= dict.fromkeys(map(str, _sum_rows(f, processor, *operands, *rows, out)))

    main = Function(f"internal void @main(ptr %frame) {threads.ATTRIBUTES}")
    a, b = (ffi.array(main, "%frame", "args", i) for i in range(2))
    result, partial, flag = (ffi.array(main, "%frame", "rets", i) for i in range(3))
    turned = _work(main, processor, b, width, height) < _work(main, processor, a, height, width)
    main.do(f"store i1 {turned}, ptr {flag.data}")
    main.do(f"call void @in_parallel(ptr %frame, i64 {partial.rows}, i64 {partial.rows})")
    _add_up(main, Simd(processor.lanes), partial, height * width)
    down, across = turned.choose(4, 4 * width), turned.choose(4 * height, 4)
    with main.count(0, lambda i: i < height) as i, main.count(0, lambda j: j < width) as j:
        value = main.let(f"load float, ptr {main.offset(partial.data, i * down + j * across)}")
        main.do(f"store float {value}, ptr {main.offset(result.data, (i * width + j) * 4)}")
    return module(ffi.handler(), threads.RUNTIME, f, main, *functions)


def _sum_rows(
    f: Function,
    processor: native.Processor,
    a: Array,
    height: int,
    b: Array,
    width: int,
    start: Int,
    stop: Int,
    out: str,
) -> list[Function]:
    """`out = a[start:stop].T @ b[start:stop]`. Returns the functions that this calls."""
    # The tile is copied, since rows a power of two apart would crowd each other out of the cache.
    pitch = (-(-4 * min(height, _TILE_COLUMNS) // LINE) | 1) * LINE
    tile = f.slot(f"[{DEPTH * pitch} x i8], align {LINE}")
    tiles = _Tiles(f, processor, width, (4, pitch), (DEPTH * height, DEPTH * width), height)
    with f.count(start, lambda first: first < stop, lambda first: first + DEPTH) as first:
        depth = (stop - first).at_most(DEPTH)
        left, right = f.offset(a.data, first * (4 * height)), f.offset(b.data, first * (4 * width))
        tiles.fetch(f.offset(left, DEPTH * 4 * height), f.offset(right, DEPTH * 4 * width))
        for top, rows in _steps(f, height, _TILE_COLUMNS):
            with f.count(0, lambda k: k < depth) as k:
                source = f.offset(left, (k * height + top) * 4)
                _copy(f, tiles.machine, source, f.offset(tile, k * pitch), rows)
            for row, _ in _steps(f, rows, processor.lanes):
                tiles.mark_columns(row, f.offset(tile, row * 4), depth, pitch)
            corner = f.offset(out, top * (4 * width))
            tiles.multiply(tile, Int(f, str(rows)), depth, right, corner, first.equals(start))
    return tiles.functions()


class _Tiles:
    """Marks the nonzeros of one tile after another, and multiplies each by every panel.

    `ahead` floats of two arrays are prefetched in the course of `turns` rows of tiles.
    """

    def __init__(
        self,
        f: Function,
        processor: native.Processor,
        width: int,
        steps: tuple[int, int],
        ahead: tuple[int, int],
        turns: int,
    ) -> None:
        self.f, self.machine, self.width = f, Simd(processor.lanes), width
        vectors = -(-width // processor.lanes)
        panels = -(-vectors // PANEL_VECTORS)
        self.across = -(-vectors // panels) * processor.lanes
        first, second = (min(_MAX_LINES, -(-4 * n // (LINE * turns * panels))) for n in ahead)
        self.panels = {
            columns: Panel(processor, columns, *steps, 4 * width, (first, second))
            for _, columns in spans(width, self.across)
        }
        self.masks = f.slot(f"[{max(_TILE_ROWS, _TILE_COLUMNS)} x i64], align {LINE}")
        self.ahead = f.slot("[2 x ptr]")

    def functions(self) -> list[Function]:
        return [panel.function(threads.ATTRIBUTES) for panel in self.panels.values()]

    def fetch(self, *addresses: str) -> None:
        for stream, address in enumerate(addresses):
            self.f.do(f"store ptr {address}, ptr {self.f.offset(self.ahead, 8 * stream)}")

    def mark_row(self, row: Int, address: str, count: int) -> None:
        """The mask of a tile's row, whose `count` numbers are adjacent."""
        f = self.f
        mask = _nonzeros(f, self.machine, address, count)
        f.do(f"store i64 {mask}, ptr {f.offset(self.masks, row * 8)}")

    def mark_columns(self, row: Int, address: str, depth: Int, pitch: int) -> None:
        """The masks of a register's worth of the tile's rows, which lie in adjacent columns."""
        f, lanes, kind = self.f, self.machine.lanes, self.machine.type(_FLOAT)
        words = f"<{lanes} x i64>"
        masks = f.slot(words)
        f.do(f"store {words} zeroinitializer, ptr {masks}")
        with f.count(0, lambda turn: turn < depth) as turn:
            value = f.let(f"load {kind}, ptr {f.offset(address, (depth - turn - 1) * pitch)}")
            nonzero = f.let(f"fcmp une {kind} {value}, zeroinitializer")
            old = f.let(f"load {words}, ptr {masks}")
            shifted = f.let(f"add {words} {old}, {old}")
            bit = f.let(f"zext <{lanes} x i1> {nonzero} to {words}")
            f.do(f"store {words} {f.let(f'add {words} {shifted}, {bit}')}, ptr {masks}")
        found = f.let(f"load {words}, ptr {masks}")
        f.do(f"store {words} {found}, ptr {f.offset(self.masks, row * 8)}, align 8")

    def multiply(self, tile: str, rows: Int, depth: Int, right: str, out: str, fresh: Int) -> None:
        f, total = self.f, _Counter(self.f)
        with f.count(0, lambda row: row < rows) as row:
            total.add_bits(f.int(f"load i64, ptr {f.offset(self.masks, row * 8)}"))
        nonzeros = total.value()
        for start, columns in _steps(f, self.width, self.across):
            f.do(
                f"call void {self.panels[columns].name}(ptr {tile}, ptr {self.masks}, i64 {rows}, "
                f"i64 {depth}, i64 {nonzeros}, ptr {f.offset(right, start * 4)}, "
                f"ptr {f.offset(out, start * 4)}, i1 {fresh}, ptr {self.ahead})"
            )


class _Counter:
    def __init__(self, f: Function) -> None:
        self.f, self.slot = f, f.slot("i64")
        f.do(f"store i64 0, ptr {self.slot}")

    def add_bits(self, mask: Int) -> None:
        total = self.value() + self.f.int(f"call i64 @llvm.ctpop.i64(i64 {mask})")
        self.f.do(f"store i64 {total}, ptr {self.slot}")

    def value(self) -> Int:
        return self.f.int(f"load i64, ptr {self.slot}")


def _nonzeros(f: Function, machine: Simd, address: str, count: int) -> Int:
    """A bit for each of the `count` floats at `address`, of at most 64."""
    mask, lanes = Int(f, "0"), machine.lanes
    for start, size in spans(count, lanes):
        value = load(f, machine, f.offset(address, 4 * start), size)
        nonzero = f.let(f"fcmp une {machine.type(_FLOAT)} {value}, zeroinitializer")
        bits = f.let(f"bitcast <{lanes} x i1> {nonzero} to i{lanes}")
        word = f.let(f"and i64 {f.let(f'zext i{lanes} {bits} to i64')}, {2**size - 1}")
        mask = f.int(f"or i64 {mask}, {f.let(f'shl i64 {word}, {start}')}")
    return mask


def _work(f: Function, processor: native.Processor, left: Array, columns: int, other: int) -> Int:
    """About the time that sampled rows take, with `left` on the left of `other` columns."""
    nonzeros, machine = _Counter(f), Simd(processor.lanes)
    with f.count(0, lambda i: i < _SAMPLED_ROWS) as i:
        row = f.offset(left.data, i * left.rows // _SAMPLED_ROWS * (4 * columns))
        for start, count in _steps(f, columns, machine.lanes):
            nonzeros.add_bits(_nonzeros(f, machine, f.offset(row, start * 4), count))
    vectors, cells = -(-other // processor.lanes), _SAMPLED_ROWS * columns
    skipping = nonzeros.value() * max(3 * vectors // 2, 8) + cells * vectors // 10
    return skipping.at_most(cells * max(vectors, 2)) + cells


def _copy(f: Function, machine: Simd, source: str, target: str, size: int) -> None:
    """`size` floats, to an aligned place with room for whole registers."""
    for start, count in _steps(f, size, machine.lanes):
        value = load(f, machine, f.offset(source, start * 4), count)
        f.do(f"store {machine.type(_FLOAT)} {value}, ptr {f.offset(target, start * 4)}")


def _add_up(f: Function, machine: Simd, matrices: Array, size: int) -> None:
    """Add every matrix to the first."""
    kind = machine.type(_FLOAT)
    with f.count(1, lambda task: task < matrices.rows) as task:
        for start, count in _steps(f, size, machine.lanes):
            first, other = (f.offset(matrices.data, at * 4) for at in (start, task * size + start))
            terms = ", ".join(load(f, machine, at, count) for at in (first, other))
            machine.store(f, first, f.let(f"fadd {kind} {terms}"), count, _FLOAT)


def _steps(f: Function, size: int, step: int) -> Iterator[tuple[Int, int]]:
    """(start, length) of the pieces of `range(size)`: a loop over whole ones, then the rest."""
    whole = size - size % step
    if whole:
        with f.count(0, lambda start: start < whole, lambda start: start + step) as start:
            yield start, step
    if size % step:
        yield Int(f, str(whole)), size % step
