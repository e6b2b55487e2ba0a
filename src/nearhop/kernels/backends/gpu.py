"""Generated kernels on an NVIDIA GPU: how a graph is cut into tasks, and who deals them out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import jax
import numpy as np

from nearhop.kernels.backends import cuda, ffi, launch
from nearhop.kernels.codegen import grid
from nearhop.kernels.codegen.grid import BLOCK, BUNDLE, ENTRIES, Kernels
from nearhop.kernels.layout import PADDING, Layout
from nearhop.kernels.spec import Sweep

_MANY_ROWS, _HIGH_DEGREE = 1_000_000, 50
_MAX_THREADS = 2**21
_MAX_TASK_BYTES = 2**27
"""The memory that all tasks' pieces and sums may take together."""


@dataclass(frozen=True)
class Gpu:
    """The back end.

    Attributes:
        assignment: Who deals out the tasks: "scheduler", the card's own, or an atomic "counter".
            "auto" takes the counter for a graph of many rows or of high degree.
        steps: The rows plus edges in a task, unless the graph needs longer tasks.
        resident_blocks: The grid of the counter's warps: about what a large card runs at once.
    """

    assignment: str = "auto"
    steps: int = 32
    resident_blocks: int = 2048

    def check(self, sweep: Sweep) -> None:
        """Raise `UnsupportedError` if no code can be generated for `sweep`."""
        grid.body_for(sweep, tuple(node.dtype for node in sweep.flow.inputs))

    def run(
        self,
        sweep: Sweep,
        layout: Layout,
        loops: jax.Array,
        operands: Sequence[jax.Array],
        edges: int,
    ) -> list[jax.Array]:
        kernels = grid.generate(sweep, tuple(array.dtype for array in operands))
        rows = len(layout.order)
        tasks, blocks = self.plan(kernels, rows, len(layout.neighbours) - PADDING)
        work = [
            jax.ShapeDtypeStruct((tasks + 1, 2), np.int32),
            jax.ShapeDtypeStruct((tasks, max(1, kernels.scratch_bytes)), np.uint8),
            jax.ShapeDtypeStruct((1,), np.int32),
        ]
        graph = layout.order, layout.offsets, layout.neighbours, layout.edges, loops
        return ffi.call_sweep(
            self.target(kernels.ir),
            sweep,
            graph,
            operands,
            sweep.results(rows, edges),
            tasks,
            work,
            blocks=np.array(blocks, np.int32),
        )

    def plan(self, kernels: Kernels, rows: int, edges: int) -> tuple[int, list[int]]:
        """The number of tasks, and of blocks for each of `ENTRIES`."""
        most = min(
            _MAX_THREADS // kernels.threads,
            _MAX_TASK_BYTES // max(1, kernels.scratch_bytes + kernels.sum_bytes),
        )
        tasks = max(1, min(-(-(rows + edges) // self.steps), most))
        blocks = -(-tasks * kernels.tiles * kernels.threads // BLOCK)
        large = rows > _MANY_ROWS or edges > _HIGH_DEGREE * rows
        counted = self.assignment == "counter" or (self.assignment == "auto" and large)
        pieces = blocks if kernels.scratch_bytes else 0
        return tasks, [
            -(-(tasks + 1) // BLOCK),
            min(blocks, self.resident_blocks) if counted else blocks,
            pieces if tasks >= BUNDLE else 0,
            pieces if tasks > 1 else 0,
        ]

    def target(self, ir: str) -> str:
        """The name of the custom call that launches a module's kernels."""
        return _register(ir)


@cache
def _register(ir: str) -> str:
    # The name comes from the code, so a program in JAX's compilation cache finds the same kernels.
    name = f"nearhop_gpu_{hashlib.sha256(ir.encode()).hexdigest()[:32]}"
    if loaded := cuda.load(ir, ENTRIES):
        ffi.register_handler(name, launch.handler_for(loaded), "CUDA")
    return name
