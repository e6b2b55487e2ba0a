"""A sweep as GPU kernels: which group of threads takes which task.

A task is a short run of whole rows, or a part of a long row. Four kernels run in turn:

    cut     finds where each task starts, and resets the counter
    sweep   does the tasks
    bundle  joins the pieces of a long row, `BUNDLE` tasks at a time
    merge   joins the bundles, and finishes the row

Only the counter is updated atomically, and tasks do not depend on who takes them, so neither the
size of the grid nor timing changes a bit of the results.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import numpy as np

from nearhop.errors import UnsupportedError
from nearhop.kernels.codegen import intrinsics
from nearhop.kernels.codegen.body import TASK, Body
from nearhop.kernels.codegen.function import Function, Int, Operand, module
from nearhop.kernels.codegen.intrinsics import WARP
from nearhop.kernels.codegen.loops import Array, Arrays, TileLoops, scratch_bytes
from nearhop.kernels.codegen.warp import Warp, warp_for
from nearhop.kernels.spec import ROW, Sweep

ENTRIES = ("cut", "sweep", "bundle", "merge")
BLOCK = 128
"""Threads in a block."""
BUNDLE = 16
_NUMBERS_PER_THREAD = 8
"""How many of a result's columns a thread holds at once."""
_GRAPH_ARRAYS, _WORK_ARRAYS = 5, 3
_MAX_ARRAYS = 4096 // 16  # a kernel's parameters must fit in 4 KB


@dataclass(frozen=True)
class Kernels:
    """A module with the functions `ENTRIES`. Each takes the address and the rows of these arrays:

    a layout's order, offsets, neighbours and edges; the loop table; the operands; zeros for each
    result that is not reduced; the results; the cuts; the scratch buffer; the counter.

    Attributes:
        threads: How many work on one task.
        tiles: How many times each task is done, each time for some of the columns.
        scratch_bytes, sum_bytes: A task's room for pieces, and for its sums over all edges.
    """

    ir: str
    threads: int
    tiles: int
    scratch_bytes: int
    sum_bytes: int


@lru_cache(64)
def body_for(sweep: Sweep, dtypes: tuple[np.dtype, ...]) -> tuple[Warp, Body]:
    warp = warp_for(sweep)
    body = Body(warp, sweep, dtypes)
    if sum(_array_counts(body)) > _MAX_ARRAYS:
        raise UnsupportedError("the message reads and writes more arrays than a GPU kernel takes")
    return warp, body


@lru_cache(256)
def generate(sweep: Sweep, dtypes: tuple[np.dtype, ...]) -> Kernels:
    """The kernels that run `sweep` on operands of `dtypes`, for any graph."""
    warp, body = body_for(sweep, dtypes)
    tiles = body.tiles(_NUMBERS_PER_THREAD // warp.vector)
    starts = [0, *accumulate(scratch_bytes(body, tile) for tile in tiles)]

    def kernel(name: str, work: Callable[[TileLoops], None], only_pieces: bool) -> Function:
        f, arrays, counter = _entry(name, body)
        warp.enter(f)
        tasks = arrays.cuts.rows - 1
        with _share_out(f, tasks * len(tiles), warp.threads, counter, only_pieces) as item:
            # All tasks of one tile come before the next tile's, so its columns fill the cache.
            for i, tile in enumerate(tiles):

                def scratch(task: Int, start: int = starts[i]) -> str:
                    return f.offset(arrays.scratch.data, task * starts[-1] + start)

                if tile.states or not only_pieces:
                    task = item - tasks * i
                    with f.when(task < tasks):
                        work(TileLoops(f, sweep, body, tile, arrays, task, scratch))
        return f

    functions = (
        _cut_kernel(body),
        kernel("sweep", TileLoops.sweep_rows, False),
        kernel("bundle", lambda loops: loops.bundle_pieces(BUNDLE), True),
        kernel("merge", lambda loops: loops.merge_pieces(BUNDLE), True),
    )
    sums = sum(buffer.row_bytes for buffer in body.results if buffer.scope == TASK)
    return Kernels(module(*functions, warp.tables()), warp.threads, len(tiles), starts[-1], sums)


def _array_counts(body: Body) -> tuple[int, int]:
    """How many arrays are read, and how many written."""
    zeros = sum(buffer.scope != ROW for buffer in body.results)
    return _GRAPH_ARRAYS + len(body.operands) + zeros, len(body.results) + _WORK_ARRAYS


def _entry(name: str, body: Body) -> tuple[Function, Arrays, str]:
    """An empty kernel, its arrays, and the counter's address."""
    read, written = _array_counts(body)
    # With these promises, loads go through the read-only cache.
    promises = ["noalias readonly"] * read + ["noalias"] * written
    listed = ", ".join(f"ptr {p} %array{i}, i64 %rows{i}" for i, p in enumerate(promises))
    f = Function(f"ptx_kernel void @{name}({listed})")
    arrays = [Array(f"%array{i}", Int(f, f"%rows{i}")) for i in range(len(promises))]
    order, offsets, neighbours, edges, loops, *operands = arrays[
        : _GRAPH_ARRAYS + len(body.operands)
    ]
    *results, cuts, scratch, counter = arrays[read:]
    buffers = dict(zip([*body.operands, *body.results], [*operands, *results], strict=True))
    return f, Arrays(order, offsets, neighbours, edges, cuts, loops, scratch, buffers), counter.data


@contextmanager
def _share_out(f: Function, items: Int, threads: int, counter: str, once: bool) -> Iterator[Int]:
    """The items that this thread's group takes. Some may be `items` or more.

    A warp takes a batch: an item for each of its groups. Its place in the grid decides the first,
    so the block scheduler deals out all the work of a grid that is large enough, as one must be
    if `once` is set. In a smaller one, warps claim the other batches from the counter.
    """
    groups, thread = WARP // threads, intrinsics.thread(f)
    first, group = (intrinsics.block(f) * BLOCK + thread) // WARP, thread % WARP // threads
    if once:
        yield first * groups + group
        return
    warps, batches = intrinsics.blocks(f) * (BLOCK // WARP), (items + (groups - 1)) // groups

    def next_batch(_: Int) -> Int:
        claimed = f.slot("i32")
        f.do(f"store i32 0, ptr {claimed}")
        with f.when(warps < batches):
            with f.when((thread % WARP).equals(0)):
                f.do(f"store i32 {intrinsics.claim(f, counter)}, ptr {claimed}")
            own = f.let(f"load i32, ptr {claimed}")
            shared = f.let(intrinsics.shuffle(intrinsics.WHOLE_WARP, own, "0", WARP))
            f.do(f"store i32 {shared}, ptr {claimed}")
        return warps + f.int(f"zext i32 {f.let(f'load i32, ptr {claimed}')} to i64")

    with f.count(first, lambda batch: batch < batches, next_batch) as batch:
        yield batch * groups + group


def _cut_kernel(body: Body) -> Function:
    """A thread for each cut. Cuts are evenly spaced along the path of rows plus edges.

    One that falls in a row no longer than that spacing moves back to the row's start.
    """
    f, arrays, counter = _entry("cut", body)
    index, rows = intrinsics.block(f) * BLOCK + intrinsics.thread(f), arrays.order.rows

    def offset(position: Int) -> Int:
        return f.read_index(arrays.offsets.data, position.at_most(rows))

    def write(pointer: str, entry: Operand, value: Operand) -> None:
        address = f.let(f"getelementptr i32, ptr {pointer}, i64 {entry}")
        f.do(f"store i32 {f.let(f'trunc i64 {value} to i32')}, ptr {address}")

    with f.when(index.equals(0)):
        write(counter, 0, 0)
    with f.when(index < arrays.cuts.rows):
        path, tasks = rows + offset(rows), arrays.cuts.rows - 1
        spacing = (path + tasks - 1) // tasks
        steps, found = (index * spacing).at_most(path), f.slot("i64")
        f.do(f"store i64 0, ptr {found}")
        with f.count(2**30, lambda bit: ~bit.equals(0), lambda bit: bit // 2) as bit:
            known = f.int(f"load i64, ptr {found}")
            tried = (known + bit).at_most(rows)
            f.do(f"store i64 {(steps < tried + offset(tried)).choose(known, tried)}, ptr {found}")
        position = f.int(f"load i64, ptr {found}")
        start = offset(position)
        slot = (spacing < offset(position + 1) - start).choose(steps - position, start)
        write(arrays.cuts.data, index * 2, position)
        write(arrays.cuts.data, index * 2 + 1, slot)
    return f
