"""`a.T @ b` for two tall float32 matrices on the CPU: the gradient of a layer's matrix.

XLA runs this product more slowly than the other two in a layer, and much more so if it is
narrow. Here each task
sums a range of rows into a matrix of its own, a register tile at a time, and those are then added
in a fixed order.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.kernels.backends import ffi, threads
from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.function import Function, Int, module
from nearhop.kernels.codegen.registers import EACH_EDGE, Scope
from nearhop.kernels.codegen.simd import Simd
from nearhop.kernels.cost import product_cost

_FLOAT = np.dtype(np.float32)
_TILE_ROWS = 6
_BLOCK_ROWS = 32
"""Rows of the operands that every tile reads in turn, while they are in the cache."""
_TASK_ROWS, _MAX_TASKS, _MAX_PARTIAL_SUMS = 512, 64, 2**20


def transposed_product(a: jax.Array, b: jax.Array) -> jax.Array:
    # Lanes run along `b`, whose rows had best be whole cache lines, and otherwise wide.
    suits_a, suits_b = (
        (width >= 64 and width % 16 == 0, width) for width in (a.shape[1], b.shape[1])
    )
    if suits_a > suits_b:
        return transposed_product(b, a).T
    shape, processor = (a.shape[1], b.shape[1]), native.host()
    most = min(_MAX_TASKS, max(8, _MAX_PARTIAL_SUMS // (shape[0] * shape[1])))
    zeros = jnp.zeros((int(np.clip(len(a) // _TASK_ROWS, 1, most)), *shape), _FLOAT)
    target = ffi.register(generate(*shape, processor), processor, "cpu")
    call = jax.ffi.ffi_call(target, zeros, vmap_method="sequential", input_output_aliases={2: 0})
    with product_cost(a, b).scope():
        return call(a, b, zeros).sum(0)


@lru_cache(256)
def generate(height: int, width: int, processor: native.Processor) -> str:
    """The LLVM module for operands with `height` and `width` columns, and any number of rows."""
    machine = Simd(processor.lanes)
    f = Function(f"internal void @task(ptr %frame, i64 %task) {threads.ATTRIBUTES}")
    a, b = (ffi.array(f, "%frame", "args", i) for i in range(2))
    out, task = ffi.array(f, "%frame", "rets", 0), Int(f, "%task")
    stop = (task + 1) * a.rows // out.rows

    def tile(first: Int, top: Int, rows: int, left: Int, columns: int) -> None:
        """out[top:top + rows, left:left + columns] += the sum over the block from row `first`."""
        at_a, at_b, at_out, total = (machine.symbol(EACH_EDGE, _FLOAT) for _ in range(4))
        spans = [(j, min(machine.lanes, columns - j)) for j in range(0, columns, machine.lanes)]
        cells, kind = list(product(range(rows), spans)), machine.type(_FLOAT)
        slots = [f.slot(kind) for _ in cells]
        corner = f.offset(out.data, ((task * height + top) * width + left) * 4)
        for slot, (i, (j, count)) in zip(slots, cells, strict=True):
            old = Scope(f, {at_out: corner})[machine.load(at_out, i * width + j, count, _FLOAT)]
            f.do(f"store {kind} {old}, ptr {slot}")
        end, turn = (first + _BLOCK_ROWS).at_most(stop), top // _TILE_ROWS % -(-columns // 16)
        with f.count(first, lambda row: row < end) as row:
            row_a = f.offset(a.data, (row * height + top) * 4)
            row_b = f.offset(b.data, (row * width + left) * 4)
            # The tiles of a column take turns to fetch its part of the next block.
            f.prefetch(f.offset(row_a, _BLOCK_ROWS * height * 4))
            f.prefetch(f.offset(row_b, turn * 64 + _BLOCK_ROWS * width * 4))
            scope = Scope(f, {at_a: row_a, at_b: row_b})
            for slot, (i, span) in zip(slots, cells, strict=True):
                term = machine.load(at_a, i, 1, _FLOAT) * machine.load(at_b, *span, _FLOAT)
                scope.compute(term.args)
                new = scope.inner({total: f.let(f"load {kind}, ptr {slot}")})[total + term]
                f.do(f"store {kind} {new}, ptr {slot}")
        for slot, (i, (j, count)) in zip(slots, cells, strict=True):
            address = f.offset(corner, (i * width + j) * 4)
            machine.store(f, address, f.let(f"load {kind}, ptr {slot}"), count, _FLOAT)

    with f.count(
        task * a.rows // out.rows, lambda row: row < stop, lambda row: row + _BLOCK_ROWS
    ) as first:
        for left, columns in _steps(f, width, machine.lanes * processor.registers // 8):
            for top, rows in _steps(f, height, _TILE_ROWS):
                tile(first, top, rows, left, columns)

    main = Function("internal void @main(ptr %frame)")
    tasks = ffi.array(main, "%frame", "rets", 0).rows
    main.do(f"call void @in_parallel(ptr %frame, i64 {tasks}, i64 {tasks})")
    return module(ffi.handler(), threads.RUNTIME, f, main)


def _steps(f: Function, size: int, step: int) -> Iterator[tuple[Int, int]]:
    """(start, length) of the pieces of `range(size)`: a loop over whole ones, then the rest."""
    whole = size - size % step
    if whole:
        with f.count(0, lambda start: start < whole, lambda start: start + step) as start:
            yield start, step
    if size % step:
        yield Int(f, str(whole)), size % step
