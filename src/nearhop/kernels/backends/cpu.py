"""Generated kernels on the CPU: a sweep becomes one custom call to code made for its widths."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate

import jax
import numpy as np

from nearhop.kernels.backends import ffi, pages, threads
from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.body import TASK, Body, Tile
from nearhop.kernels.codegen.function import Function, Int, module
from nearhop.kernels.codegen.loops import Array, Arrays, TileLoops, scratch_bytes
from nearhop.kernels.codegen.simd import Simd
from nearhop.kernels.dataflow import EDGE
from nearhop.kernels.layout import PADDING, Layout
from nearhop.kernels.spec import NEIGHBOUR, ROW, Sweep

_LINE = 64
_LINES_AHEAD = 96
"""Cache lines to have on their way: enough to hide the latency of main memory."""
_ROWS_AHEAD = 4
_TILE_REGISTERS = 16
"""AVX2 has no more than these, but a few spills cost it less than another pass over the edges."""
_WORK_PER_THREAD = 100_000
"""Instructions that are worth waking another thread for."""


@dataclass(frozen=True)
class Kernel:
    ir: str
    scratch_bytes: int


def check(sweep: Sweep) -> None:
    """Raise `UnsupportedError` if no code can be generated for `sweep`."""
    _body(sweep, tuple(node.dtype for node in sweep.flow.inputs), native.host().lanes)


def run(
    sweep: Sweep, layout: Layout, loops: jax.Array, operands: Sequence[jax.Array], edges: int
) -> list[jax.Array]:
    processor, tasks = native.host(), len(layout.cuts) - 1
    kernel = generate(sweep, tuple(array.dtype for array in operands), processor)
    target, results = (
        ffi.register(kernel.ir, processor, "cpu"),
        sweep.results(len(layout.order), edges),
    )
    scratch = jax.ShapeDtypeStruct((tasks, kernel.scratch_bytes), np.uint8)
    return ffi.call_sweep(target, sweep, (*layout, loops), operands, results, tasks, [scratch])


@lru_cache(64)
def _body(sweep: Sweep, dtypes: tuple[np.dtype, ...], lanes: int) -> Body:
    return Body(Simd(lanes), sweep, dtypes)


@lru_cache(256)
def generate(sweep: Sweep, dtypes: tuple[np.dtype, ...], processor: native.Processor) -> Kernel:
    """The LLVM module that runs `sweep` on operands of `dtypes`, for any graph."""
    body = _body(sweep, dtypes, processor.lanes)
    tiles = body.tiles(_TILE_REGISTERS)
    starts = [0, *accumulate(scratch_bytes(body, tile) for tile in tiles)]

    def emit(f: Function, arrays: Arrays, index: int, task: Int) -> TileLoops:
        def scratch(task: Int) -> str:
            return f.offset(arrays.scratch.data, task * starts[-1] + starts[index])

        return TileLoops(f, sweep, body, tiles[index], arrays, task, scratch)

    # All tasks of one tile come before the next tile's, so one tile's columns fill the cache.
    work = Function(f"internal void @task(ptr %frame, i64 %item) {threads.ATTRIBUTES}")
    arrays = _arrays(work, body)
    item, tasks = Int(work, "%item"), arrays.cuts.rows - 1
    for i, tile in enumerate(tiles):
        with work.when((item // tasks).equals(i)):
            task = item % tasks
            with _sums_on_the_stack(work, arrays, tile, task) as own:
                emit(work, own, i, task).sweep_rows(partial(_prefetch, work, arrays, tile))

    main = Function(f"internal void @main(ptr %frame) {threads.ATTRIBUTES}")
    arrays = _arrays(main, body)
    tasks = arrays.cuts.rows - 1
    for buffer in body.results:
        if buffer.scope == ROW:
            pages.ask_for_huge(main, arrays.buffers[buffer], buffer.row_bytes)
    cost = sum(tile.cost + 4 for tile in tiles)
    useful = (arrays.neighbours.rows + arrays.order.rows) * cost // _WORK_PER_THREAD
    items = tasks * len(tiles)
    main.do(f"call void @in_parallel(ptr %frame, i64 {items}, i64 {useful.at_most(items)})")
    for i, tile in enumerate(tiles):
        if tile.states:
            with main.count(1, lambda task: task < tasks) as task:
                emit(main, arrays, i, task).merge_pieces()
    return Kernel(module(ffi.handler(), threads.RUNTIME, pages.DECLARATION, work, main), starts[-1])


def _arrays(f: Function, body: Body) -> Arrays:
    fixed = len(Layout._fields) + 1
    args = [ffi.array(f, "%frame", "args", i) for i in range(fixed + len(body.operands))]
    *results, scratch = (ffi.array(f, "%frame", "rets", i) for i in range(len(body.results) + 1))
    buffers = zip([*body.operands, *body.results], [*args[fixed:], *results], strict=True)
    order, offsets, neighbours, edges, cuts, loops = args[:fixed]
    return Arrays(order, offsets, neighbours, edges, cuts, loops, scratch, dict(buffers))


@contextmanager
def _sums_on_the_stack(f: Function, arrays: Arrays, tile: Tile, task: Int) -> Iterator[Arrays]:
    """Keep a task's sums over all edges to itself: threads would fight over neighbouring rows."""
    own = {
        b: f.slot(f"[{b.row_bytes} x i8], align {_LINE}") for b in tile.touched if b.scope == TASK
    }
    for buffer, slot in own.items():
        f.do(f"call void @llvm.memset.p0.i64(ptr {slot}, i8 0, i64 {buffer.row_bytes}, i1 0)")
    yield replace(arrays, buffers=arrays.buffers | {b: Array(own[b], Int(f, "1")) for b in own})
    for buffer, slot in own.items():
        span = tile.touched[buffer]
        row = f.offset(arrays.buffers[buffer].data, task * buffer.row_bytes + span.start)
        source = f.offset(slot, span.start)
        f.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {row}, ptr {source}, i64 {len(span)}, i1 0)")


def _prefetch(f: Function, arrays: Arrays, tile: Tile, scope: str, index: Int) -> None:
    """Ask for the memory that a later edge, or a later row, will touch. Both lie scattered."""
    indices = (
        {ROW: arrays.order} if scope == ROW else {NEIGHBOUR: arrays.neighbours, EDGE: arrays.edges}
    )
    spans = {buffer: span for buffer, span in tile.touched.items() if buffer.scope in indices}
    if scope == ROW:
        if spans.keys() <= {store.buffer for store in tile.on_row}:
            return  # nothing waits for a store alone
        ahead = (index + _ROWS_AHEAD).at_most(arrays.order.rows - 1)
        f.prefetch(f.offset(arrays.loops.data, f.read_index(arrays.order.data, ahead) * 8))
    else:
        lines = sum(-(-len(span) // _LINE) for span in spans.values())
        ahead = index + int(np.clip(_LINES_AHEAD // max(lines, 1), 8, PADDING - 1))
    for buffer, span in spans.items():
        row = f.read_index(indices[buffer.scope].data, ahead)
        start = f.offset(arrays.buffers[buffer].data, row * buffer.row_bytes)
        offsets = list(span[::_LINE])[:32]  # the processor follows a longer row by itself
        if buffer.row_bytes % _LINE and _LINE % buffer.row_bytes:  # rows straddle cache lines
            offsets.append(span[-1])
        for offset in offsets:
            f.prefetch(f.offset(start, offset))
