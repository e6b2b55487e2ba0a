"""The stage that times pruning against `prune=none`, on the generated kernels."""

from functools import partial
from pathlib import Path

import numpy as np
from bench.drivers.pruning import aggregated_widths, backward_aggregation
from bench.measure import time_steps
from bench.suites.pruning import AGGREGATIONS, SPARSE, WAYS

import nearhop
from gpu_check import report
from gpu_check.own_cells import training_graph
from gpu_check.stage import Cells
from nearhop.kernels.build import whole_block


def timings(folder: str, tiny: bool) -> Cells:
    name = "tiny" if tiny else SPARSE.graph
    graph = training_graph(Path(folder, f"{name}.npz"))
    block, targets = whole_block(graph, "jit"), np.flatnonzero(graph.train_mask)
    model = nearhop.nn.GCN(graph.num_classes, SPARSE.layers, SPARSE.hidden)

    def aggregation(*way: object) -> dict:
        widths = aggregated_widths(graph, model.layers, model.hidden)
        return time_steps(backward_aggregation(block, targets, widths, *way), 6, 0.1)

    def epoch(prune: str, paths: str) -> dict:
        result = nearhop.fit(model, graph, epochs=10, kernel="jit", prune=prune, paths=paths)
        return {"seconds": result.epoch_seconds}

    label = f"{name}, GCN {model.layers} x {model.hidden}"
    for kind, measure, ways in (
        (report.PRUNED_AGGREGATION, aggregation, AGGREGATIONS),
        (report.PRUNED_EPOCH, epoch, WAYS),
    ):
        for cell, way in list(ways.items())[: 2 if tiny else None]:
            yield f"{kind}: {label}", cell, partial(measure, *way)
