"""Layers with no kernel of their own, against plain JAX and PyG; and compiling a new message."""

from functools import partial

from bench.launcher import Launcher, scratch_folder
from bench.table import Ratio, Row, Table, Value

GRAPH, WIDTH, PLAIN = "arxiv", 64, "plain JAX"
LAYERS = {
    "GATv2": "gatv2",
    "dot-product attention": "transformer",
    "EdgeConv": "edge_conv",
    "GINE": "gine",
    "gated": "gated",
}


def _layer_row(launcher: Launcher, label: str) -> Row:
    call = partial(launcher.call, graph=GRAPH, name=LAYERS[label], width=WIDTH, least=4)
    ours = partial(call, "bench.drivers.with_nearhop:layer")
    pyg = partial(call, "bench.drivers.with_pyg:layer", "pyg")
    cells = {"nearhop": ours, PLAIN: partial(ours, plain=True), "PyG": pyg}
    weighed = {f"{name} memory": partial(cell, memory=True) for name, cell in cells.items()}
    return Row(label, cells | weighed)


def _message_row(launcher: Launcher, reduce: str, processes: int) -> Row:
    def last_process() -> dict:
        with scratch_folder() as cache:
            target = "bench.drivers.new_message:first_call"
            return [launcher.call(target, cache=cache, reduce=reduce) for _ in range(processes)][-1]

    state = "cold" if processes == 1 else "cached"
    return Row(f"new {reduce} message, {state}", {"nearhop": last_process})


def tables(launcher: Launcher) -> list[Table]:
    rows = [_layer_row(launcher, label) for label in LAYERS]
    names = "nearhop", PLAIN, "PyG"
    times = [*map(Value, names), *(Ratio(f"vs {peer}", [peer]) for peer in names[1:])]
    memory = [Value(f"{name} memory", "added_mb", "MB", name) for name in names]
    memory.append(Ratio("vs PyG", ["PyG memory"], "nearhop memory", "added_mb"))
    messages = [_message_row(launcher, r, count) for r in ("sum", "softmax") for count in (1, 2)]
    phases = {
        "generate": "generate IR",
        "compile": "compile or read",
        "load": "load",
        "own": "these three",
        "first": "whole first call",
    }
    return [
        Table(
            "Forward plus backward",
            f"One layer on {GRAPH} at width {WIDTH}, with gradients for inputs and parameters.",
            rows,
            times,
        ),
        Table(
            "Added memory",
            "The peak over what the process held with its inputs and its graph loaded. It counts "
            "compilation and the results, under the stock allocator.",
            rows,
            memory,
        ),
        Table(
            "Compiling a new message",
            "Forward and backward. Cached is a second process with the first one's kernel cache. "
            "The whole first call also traces, runs the passes and has XLA compile the program.",
            messages,
            [Value("nearhop", f"{phase}_seconds", name=name) for phase, name in phases.items()],
        ),
    ]
